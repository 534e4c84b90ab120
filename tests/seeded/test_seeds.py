import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.seeded.old_faults import OLD_FAULTS, catches
from tests.seeded.runs import failures, run_seed

SEEDS = 200


@pytest.mark.parametrize("first", range(0, SEEDS, 50))
def test_no_seed_breaks_an_invariant(first):
    assert list(failures(range(first, first + 50))) == [], "replay one with: python -m tests.seeded SEED"


@pytest.mark.parametrize("name", OLD_FAULTS)
def test_an_old_fault_that_is_put_back_is_caught(name):
    assert next(catches(name, range(SEEDS)), None)


@pytest.mark.parametrize("seed", [68, 330, 496, 500, 579, 621, 962, 1231])
def test_seeds_that_once_found_a_fault(seed):
    assert run_seed(seed).violations == []


def test_a_booking_does_not_hide_that_a_pod_needs_a_draining_node():
    assert run_seed(152, with_gangs=True).violations == []


def test_a_seed_replays_exactly_in_another_process():
    seed, trace = max(((seed, run_seed(seed).trace) for seed in range(5)), key=lambda each: len(each[1]))
    replayed = subprocess.run(
        [sys.executable, "-m", "tests.seeded", str(seed)],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(trace) > 30
    assert replayed.stdout.splitlines()[1:] == trace
