"""`poolctl run` on moto's SQS and Auto Scaling."""

import json
from contextlib import closing

import pytest

from poolctl.config.load import parse_config
from poolctl.model.errors import InputError
from poolctl.providers.aws.queue import SqsQueue
from tests.controller.rig import Rig
from tests.planner.plans import a_config
from tests.support.processes import wait_for
from tests.support.spot import SpotGroup


def test_only_the_leader_takes_a_notice_and_it_stores_it_before_it_deletes_the_message(control_plane, moto, tmp_path):
    with closing(Rig(control_plane, tmp_path)) as rig:
        spot, queued_when_stored = SpotGroup(moto, rig.api, 1), []
        [instance] = spot.instances
        rig.install().before.append(
            lambda request: queued_when_stored.append(sum(spot.queued())) if request.matches("notices") else None
        )
        rig.write_config(json.dumps(spot.config(interval="1h")))
        spot.warn(instance)
        shadow = rig.run("--dry-run")
        wait_for(lambda: shadow.logged(event="cycle finished"), "the shadow's cycle")
        shadow.stop()
        assert spot.queued() == (1, 0)

        leader = rig.run()
        wait_for(lambda: moto.size("spot") == 2 and rig.tainted() == [instance], "the order and the drain")
        spot.warn(instance)
        spot.send("not json")
        spot.warn("i-of-another-cluster")
        wait_for(lambda: leader.logged(event="dropped a message of the interruption queue"), "the malformed message")
        wait_for(lambda: sum(spot.queued()) == 1, "all but the other cluster's message to be deleted")
        assert (queued_when_stored[0], moto.size("spot"), rig.running()) == (1, 2, 1)
        assert [each["kind"] for each in rig.stored()["notices"].values()] == ["Spot"]
    rig.check()


def test_a_queue_that_is_missing_is_reported(moto):
    reports = []
    with closing(SqsQueue(reports.append)) as queue:
        queue.follow("misspelt")
        wait_for(lambda: reports, "a report")
    assert reports[0].startswith("cannot read the interruption queue misspelt: ")


def test_an_arn_is_refused_by_name():
    with pytest.raises(InputError, match=r"interruptionQueue.*not its ARN"):
        parse_config(a_config(settings={"interruptionQueue": "arn:aws:sqs:us-east-1:123456789012:notices"}))
