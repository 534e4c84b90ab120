"""Equal input gives an equal plan, whichever code numpy, OpenBLAS and the C library choose for the processor."""

import json
import os
import platform
from random import Random

import numpy as np
import pytest

from poolctl.planner.packing.arithmetic import rough_exp, rough_log
from poolctl.testing import queued_pods
from tests.cli.running import dump, run_process

THIS_PROCESSOR = {"PYTHONHASHSEED": "1", "OPENBLAS_NUM_THREADS": "2"}
OLDEST_PROCESSOR = {
    "PYTHONHASHSEED": "2",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENBLAS_CORETYPE": "Nehalem" if platform.machine() == "x86_64" else "ARMV8",
    "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ())),
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F",
}


def many_machine_types(random, *, steered):
    types = [
        {
            "name": f"type-{number}",
            "allocatable": {
                "cpu": (cpu := 2 ** random.randint(1, 6)),
                "memory": f"{cpu * (each := random.randint(2, 8))}Gi",
            },
            "pricePerHour": round(cpu * (0.03 + 0.004 * each) * random.uniform(0.95, 1.05), 4),
        }
        for number in range(30)
    ]
    groups = [{"name": each["name"], "machineType": each["name"], "steered": steered, "maxSize": 200} for each in types]
    pools = [{"name": "main", "nodeGroups": groups}]
    return {"apiVersion": "poolctl.io/v1", "kind": "AutoscalerConfig", "machineTypes": types, "pools": pools}


@pytest.mark.parametrize("steered", [True, False])
def test_the_plan_is_the_same_on_the_oldest_processor(tmp_path, steered):
    random, config = Random(0), tmp_path / "config.json"
    config.write_text(json.dumps(many_machine_types(random, steered=steered)))
    sizes = [{"cpu": f"{random.randint(1, 40)}00m", "memory": f"{random.randint(1, 64) * 128}Mi"} for _ in range(60)]
    pods = dump(*(pod for n, size in enumerate(sizes) for pod in queued_pods(random.randint(1, 8), f"a{n}", **size)))
    command = ("plan", "--config", config, "--from", "-", "--now", "2026-01-02T00:00:00Z", "-o", "json")
    new, old = (
        run_process(*command, input=pods, env=os.environ | each).json for each in (THIS_PROCESSOR, OLDEST_PROCESSOR)
    )
    assert len(new["newNodes"]) > 5
    assert new == old


def test_the_rough_curves_are_as_near_as_they_say():
    positive, small = np.geomspace(1e-12, 1e3, 9999), np.linspace(-1, 1, 999)
    assert rough_log(positive) == pytest.approx(np.log(positive), abs=0.01)
    assert rough_exp(small) == pytest.approx(np.exp(small), rel=0.01)
