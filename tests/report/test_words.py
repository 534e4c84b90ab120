import pytest

from poolctl.kube.decode import cluster_from_objects
from poolctl.model import keys
from poolctl.report.text import listed, money
from poolctl.report.workloads import by_workload
from poolctl.testing import a_pod


@pytest.mark.parametrize(
    ("amount", "signed", "expected"),
    [
        (None, False, "unknown"),
        (0.384, False, "$0.384"),
        (0.0104, True, "+$0.0104"),
        (-1.5, True, "-$1.50"),
        (-1e-9, True, "$0.00"),
        (1004.499, False, "$1,004.50"),
    ],
)
def test_money(amount, signed, expected):
    assert money(amount, signed=signed) == expected


def test_a_list_never_hides_just_one_name():
    assert (listed("abcd"), listed("abcde"), listed("abcde", None)) == (
        "a, b, c, d",
        "a, b, c and 2 more",
        "a, b, c, d, e",
    )


def revision(name):
    return a_pod(f"web-{name}-x", owner=f"ReplicaSet/web-{name}", labels={"pod-template-hash": name})


def jobs(count):
    return [a_pod(f"backup-{n}-x", owner=f"Job/backup-{n}") for n in range(count)]


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        pytest.param([revision("5d9c"), revision("7f8b")], {"default/web": 2}, id="revisions-of-a-deployment"),
        pytest.param([a_pod(f"task-{n}", owner=None) for n in (1, 2)], {"default/task-*": 2}, id="bare-pods"),
        pytest.param([a_pod("task-1", owner=None)], {"default/task-1": 1}, id="one-bare-pod"),
        pytest.param(
            [a_pod(owner=None, annotations={keys.APPLICATION[1]: "etl"})], {"default/etl": 1}, id="application"
        ),
        pytest.param(jobs(2), {"default/backup-0": 1, "default/backup-1": 1}, id="a-few-jobs"),
        pytest.param(jobs(9), {"default/backup-*": 9}, id="a-series-of-jobs"),
    ],
)
def test_workloads(pods, expected):
    assert {name: len(members) for name, members in by_workload(cluster_from_objects(pods).pods)} == expected
