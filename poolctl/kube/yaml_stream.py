"""Cuts a stream of YAML into objects, each as JSON, holding one at a time."""

from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from poolctl.kube.source import OpenList, Source, Value
from poolctl.model.yaml_documents import Builder, document_builders


def yaml_values(source: Source) -> Iterator[Value]:
    for builder in document_builders(source):
        yield _value(source, builder, builder.next_event(), 0)


def _value(source: Source, builder: Builder, event: Any, depth: int) -> Value:
    if event.anchor is None and type(event) is yaml.SequenceStartEvent:
        return OpenList(_items(source, builder, depth + 1))
    if event.anchor is None and type(event) is yaml.MappingStartEvent:
        value: Any = {}
        if builder.fill(value, depth + 1, until_list="items"):
            return OpenList(_rest_of_list(source, builder, value, depth + 1), value, may_be_cut=True)
    else:
        value = builder.value(event, depth)
    source.end_object()
    return msgspec.json.encode(value)


def _items(source: Source, builder: Builder, depth: int) -> Iterator[Value]:
    while type(event := builder.next_event()) is not yaml.SequenceEndEvent:
        yield _value(source, builder, event, depth)


def _rest_of_list(source: Source, builder: Builder, fields: dict[str, Any], depth: int) -> Iterator[Value]:
    builder.next_event()
    yield from _items(source, builder, depth + 1)
    fields["items"] = None  # so that a second one is refused as a repeated key
    builder.fill(fields, depth)
