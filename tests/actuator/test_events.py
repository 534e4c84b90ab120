"""Events are news: an object gets the same one again only when the API server is about to forget it."""

from types import SimpleNamespace

from freezegun import freeze_time

from poolctl.actuator.events import EventSender
from poolctl.model.node import Node


def test_an_event_is_repeated_after_half_an_hour_or_on_another_topic():
    saved, node = [], Node("n", uid="1")
    sender = EventSender(SimpleNamespace(save=lambda plural, namespace, event: saved.append(event)))
    # Delivery paces itself by the real clock, and looking through the kubernetes package would import all of it.
    with freeze_time("2026-01-02T00:00:00Z", ignore=["threading", "kubernetes"]) as clock:
        for minutes, topic in [(0, "budget"), (29, "budget"), (0, "volume"), (2, "budget")]:
            clock.tick(60 * minutes)
            sender.send(node, "RemovalBlocked", topic, topic=topic)
    sender.close(wait=60)
    assert [(each["firstTimestamp"][11:16], each["message"]) for each in saved] == [
        ("00:00", "budget"),
        ("00:29", "volume"),
        ("00:31", "budget"),
    ]
