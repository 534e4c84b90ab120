"""The Cluster Autoscaler that is being replaced: its flags, and the files and ConfigMaps that they name."""

import re
from collections.abc import Sequence
from typing import Any

from poolctl.migration.autoscaler import find_installation
from poolctl.migration.evidence import Evidence
from poolctl.migration.flags import Flags, parse_flags, whole_number
from poolctl.migration.notes import Notes
from poolctl.model.errors import InputError
from poolctl.model.yaml_documents import yaml_documents

Bounds = dict[str, tuple[int, int]]  # the least and greatest size, by Cluster Autoscaler's name for a group

PRIORITIES = "cluster-autoscaler-priority-expander"
_MAX_FILE = 2**20
# Before 1.30 the status was a report for people.
_REPORTED = re.compile(r"^\s*Name:\s+(\S+)\s+Health:.*\(minSize=(\d{1,6}), maxSize=(\d{1,6})\)", re.MULTILINE)


class Predecessor:
    """With no Cluster Autoscaler, and no flags given, it is false and knows nothing."""

    def __init__(self, evidence: Evidence, wanted: str | None, typed: Sequence[str], notes: Notes) -> None:
        self._evidence, self._notes = evidence, notes
        self.installation = found = find_installation(evidence.objects, wanted)
        inherited = parse_flags(found.words, typed=False) if found else []
        self.flags = Flags([*inherited, *parse_flags(typed, typed=True)], notes)
        self.environment = found.environment if found else {}
        self._namespace = self.flags.last("namespace", str) or "kube-system"

    def __bool__(self) -> bool:
        return bool(self.installation or self.flags)

    def named_groups(self) -> Bounds:
        return dict(self.flags.every("nodes", _named_group))

    def reported_groups(self) -> Bounds:
        """The groups in its status ConfigMap, which include those that it discovered."""
        name = self.flags.last("status-config-map-name", str) or "cluster-autoscaler-status"
        text = self._evidence.config_map_entry(self._namespace, name, "status") if self.installation else None
        if not text:
            return {}
        if reported := _REPORTED.findall(text):
            return {group: (int(least), int(most)) for group, least, most in reported}
        try:
            return {
                str(each["name"]): (whole_number(each["health"]["minSize"]), whole_number(each["health"]["maxSize"]))
                for each in _mapping(text.encode(), name).get("nodeGroups") or ()
            }
        except (InputError, LookupError, TypeError, ValueError, AttributeError):
            self._notes.to_do.append(f"The ConfigMap {name} is not in a form that poolctl knows, so it was not used.")
            return {}

    def priorities(self) -> list[tuple[int, re.Pattern[str]]]:
        text = self._evidence.config_map_entry(self._namespace, PRIORITIES, "priorities")
        try:
            if text is None:
                raise ValueError("it was not found")
            rules = _mapping(text.encode(), "priorities").items()
            if not all(isinstance(patterns, list) and abs(int(rank)) < 2**31 for rank, patterns in rules):
                raise ValueError("each priority must be a number with a list of patterns")
            return [(int(rank), re.compile(str(each))) for rank, patterns in rules for each in patterns]
        except (InputError, ValueError, OverflowError, re.error) as error:
            self._notes.not_carried.append(
                f"The ConfigMap {self._namespace}/{PRIORITIES}: {error}. Set `priority` on the node groups."
            )
            return []

    def cloud_config(self) -> dict[str, Any] | None:
        """The YAML file that --cloud-config names: a local one if the flag was typed. Secrets are never read."""
        flag = self.flags.flag("cloud-config")
        if flag and flag.typed:
            try:
                with open(flag.value, "rb") as file:
                    content = file.read(_MAX_FILE + 1)
            except OSError as error:
                raise InputError(f"{flag}: cannot read the file: {error.strerror}") from error
            if len(content) > _MAX_FILE:
                raise InputError(f"{flag}: is larger than the limit of 1 MiB")
            return _mapping(content, flag.value)
        if flag and self.installation and (place := self.installation.config_map_at(flag.value)):
            text = self._evidence.config_map_entry(self.installation.namespace, *place)
            return None if text is None else _mapping(text.encode(), f"ConfigMap {place[0]}")
        return None


def _named_group(text: str) -> tuple[str, tuple[int, int]]:
    match = re.fullmatch(r"([0-9]{1,6}):([0-9]{1,6}):(\S.*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise ValueError("must be MIN:MAX:NAME, with MIN no greater than MAX")
    return match[3], (int(match[1]), int(match[2]))


def _mapping(content: bytes, source: str) -> dict[str, Any]:
    document = next(yaml_documents(content, source), None)
    if not isinstance(document, dict):
        raise InputError(f"{source}: must be a YAML mapping")
    return document
