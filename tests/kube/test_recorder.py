"""The recorder, when a watch has missed changes."""

import time

from poolctl.kube.recorder import Recorder
from poolctl.kube.recording import Writer, read_recording
from poolctl.testing import a_pod
from tests.kube.scripted import page, refusal
from tests.kube.test_cache import PODS, TIMING
from tests.support.processes import wait_for


def test_a_new_list_is_written_as_its_differences_within_a_gap(server, client, tmp_path):
    server.script(PODS, page(a_pod("gone"), a_pod("same"), version="10"))
    recorder, path = Recorder(client, timing=TIMING), tmp_path / "recording"
    with recorder.cache as cache, path.open("wb") as file:
        assert cache.wait_until_synced(60)
        writer = Writer(file, start := time.time() // 1)
        recorder.begin(writer, start)
        server.script(PODS, refusal(500))
        server.events[PODS].put(("ERROR", refusal(410)[1]))
        wait_for(lambda: cache.stale)
        recorder.catch_up(writer)
        server.script(PODS, page(a_pod("new"), a_pod("same"), version="50"))
        wait_for(lambda: not cache.stale)
        recorder.catch_up(writer)
    found = read_recording(str(path))
    assert [(each.key, bool(each.value)) for each in found.changes] == [("default/gone", False), ("default/new", True)]
    ((since, until),) = found.gaps
    assert all(since <= each.at <= until for each in found.changes)
