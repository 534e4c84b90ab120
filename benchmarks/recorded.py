"""A live cluster under a changing load, recorded while poolctl runs it, and then replayed under the same config."""

import json
import subprocess
import time
from random import Random

from benchmarks.churn import CONFIG, churning_cluster
from poolctl.testing import a_deployment
from tests.support.installed import POOLCTL
from tests.support.processes import Process, wait_for

_SHAPES = [("500m", "1Gi"), ("1", "2Gi"), ("1", "7Gi"), ("2", "4Gi"), ("3", "4Gi")]


def changing_load(seconds, services=12, most=16):
    """Steps of (time, name, replicas, shape). Demand swells and ebbs twice; a change of shape is a rollout."""
    random, steps = Random(1), []
    for number in range(services):
        name, shape = f"service-{number}", random.choice(_SHAPES)
        steps.append((0, name, random.randint(1, most // 4), shape))
        for wave in (0, 0.5):
            peak = random.randint(most // 2, most)
            steps.append(((wave + random.uniform(0.02, 0.15)) * seconds, name, peak, shape))
            if number % 4 == 0:
                shape = random.choice(_SHAPES)
                steps.append(((wave + random.uniform(0.15, 0.2)) * seconds, name, peak, shape))
            steps.append(((wave + random.uniform(0.2, 0.33)) * seconds, name, random.randint(0, most // 4), shape))
    return sorted(steps)


def record_live(folder, seconds, steps, config=CONFIG):
    """Returns the recording's path, and the controller, which has stopped. Steps at time 0 precede the recording."""
    path = folder / "recording.jsonl"
    path.unlink(missing_ok=True)
    with churning_cluster(folder, config) as (api, replica):
        for _, name, replicas, (cpu, memory) in (each for each in steps if not each[0]):
            api.create(a_deployment(name, replicas, cpu=cpu, memory=memory))
        wanted = sum(each[2] for each in steps if not each[0])
        wait_for(lambda: len(api.list("Pod", fieldSelector="spec.nodeName!=")) == wanted, "the first pods to run")
        command = [*POOLCTL, "record", path, "--kubeconfig", replica.kubeconfig]
        recorder = Process(command, folder / "record.log")
        try:
            recorder.wait_until(lambda: "Recording" in recorder.log.read_text())
            origin = time.time()
            for at, name, replicas, (cpu, memory) in (each for each in steps if each[0]):
                time.sleep(max(0, origin + at - time.time()))
                api.patch("Deployment", name, {"spec": a_deployment(name, replicas, cpu=cpu, memory=memory)["spec"]})
            time.sleep(max(0, origin + seconds - time.time()))
            assert recorder.terminate() == 0, recorder.log.read_text()
        finally:
            recorder.stop()
    return path, replica


def replayed(path, config, seed=0):
    """The figures of the recording, and those of its replay."""
    command = [*POOLCTL, "simulate", "--from", path, "--config", config, "--seed", str(seed), "-o", "json"]
    simulation = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return simulation["recorded"], simulation["runs"][0]
