"""The format of recordings."""

import gzip
import io
import json
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from poolctl.kube import recording
from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.kinds import POD
from poolctl.kube.recording import Writer, is_recording, read_recording
from poolctl.kube.snapshot import STORED_KINDS
from poolctl.model.errors import InputError
from poolctl.testing import a_node, a_pod, a_random_pod
from tests.cost import clouds
from tests.simulation.recordings import START, Script


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "r").write_bytes(content)
        return read_recording(str(tmp_path / "r"))

    return read


def small():
    return Script(a_node("n")).pod(0, "a", "n").pod(5, "b", "n", 7).evict(9, "a").content(20)


def test_every_kind_comes_back_as_it_was(read):
    state, stream = cluster_from_objects(clouds.eks()), io.BytesIO()
    writer = Writer(stream, START)
    for kind in STORED_KINDS:
        for each in getattr(state, kind.field):
            writer.change(0, kind, kind.key(getattr(each, "namespace", None), each.name), each)
    assert read(stream.getvalue()).first == replace(state, taken=START)


@pytest.mark.parametrize("seed", range(3))
def test_any_changes_come_back_as_they_were(read, seed, monkeypatch):
    monkeypatch.setattr(recording, "_MOST_SHARED", 7)
    random, stream, written, latest = Random(seed), io.BytesIO(), [], {}
    writer = Writer(stream, START)
    writer.mark(0, "listed")
    for at in range(200):
        name = random.choice("abc")
        (pod,) = cluster_from_objects([a_random_pod(random, owner=random.choice([None, "Job/j"]))]).pods
        pod = replace(pod, name=name, ready=random.random() < 0.5)
        key, pod = pod.key, None if random.random() < 0.2 else pod
        writer.change(at, POD, key, pod)
        if latest.get(key) != pod:
            written.append((START + at, POD, key, pod))
        latest[key] = pod
    assert read(stream.getvalue()).changes == written


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_it_opens_when_cut_at_any_byte(read, pack):
    content, whole, counts, refusals = pack(small()), read(small()), [], []
    for end in range(len(content) + 1):
        try:
            part = read(content[:end])
        except InputError as error:
            refusals.append((end, str(error).partition(": ")[2]))
            continue
        assert part.changes == whole.changes[: len(part.changes)]
        assert not part.listed or part.first == whole.first
        counts.append(len(part.changes))
    assert list(dict.fromkeys(counts)) == list(range(len(whole.changes) + 1))
    message = "the recording was cut off in its first line, so it holds nothing"
    assert refusals == [(end, message) for end in range(len(refusals))]
    assert len(refusals) < 200


def test_a_change_holds_only_what_changed():
    script = Script()
    for number in range(500):
        script.pod(1 + number, f"web-7d9f8b6c5-{number}", "node", 2 + number, labels={"app": "web" * 20})
        script.stop(100 + number, f"web-7d9f8b6c5-{number}")
    content = script.content(1000)
    assert content.count(b"web" * 20) == content.count(b"example.com/app") == 1
    assert len(content) < 500 * 600


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda content: content.replace(b"\n", b"\r\n"), id="crlf"),
        pytest.param(lambda content: b"\xef\xbb\xbf" + content, id="bom"),
        pytest.param(lambda content: content.replace(b"\n", b"\n\n"), id="blank-lines"),
        pytest.param(lambda content: content.rstrip(), id="no-last-newline"),
        pytest.param(gzip.compress, id="gzip"),
    ],
)
def test_it_reads_alike_however_it_was_saved(read, tmp_path, saved):
    assert read(small()) == read(saved(small()))
    assert is_recording(str(tmp_path / "r"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"formatVersion":1', b'"formatVersion":2', "use the newer poolctl"),
        (b'"ready":true', b'"ready":[]', "Pod default/a: ready"),
        (b'"at":5', b'"at":-5', "line 7"),
        (b'{"share":0', b'{"share":9', "no earlier line gives"),
        (b'"mark":"listed"}', b'"mark', "line 6"),
        (b'"mark":"end"}\n', b'"mark":"end"}\n{}', "cannot be joined"),
        (b'"mark":"listed"', b'"value":' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(small().replace(old, new, 1))


def test_a_kind_that_a_later_version_records_is_noted(read):
    found = read(small().replace(b'"kind":"Node"', b'"kind":"Widget"'))
    assert (found.unknown_kinds, found.first.nodes, len(found.first.pods)) == ({"Widget"}, (), 1)


def test_a_vast_file_is_refused(read, monkeypatch):
    monkeypatch.setattr(recording, "MAX_BYTES", 100)
    monkeypatch.setattr(recording, "MAX_OBJECT_BYTES", 500)
    with pytest.raises(InputError, match="larger than the limit"):
        read(gzip.compress(small()))


def test_a_dump_that_mentions_recordings_is_not_one(tmp_path):
    (tmp_path / "d").write_text(json.dumps(a_pod(labels={"kind": "Recording"})))
    assert not is_recording(str(tmp_path / "d"))


def test_version_1_stays_readable():
    found = read_recording(str(Path(__file__).with_name("recording-v1.jsonl")))
    assert (found.end - found.start, [pod.name for pod in found.first.pods], found.ended) == (20, ["a"], True)
    assert [each.value and each.value.disruption for each in found.changes[-2:]] == ["EvictionByEvictionAPI", None]
