"""The CPU time and size of each page. `python -m benchmarks.speed.pages CONFIG DUMP NOW` prints them as JSON."""

import gzip
import json
import sys
import time

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.observation import Observation
from poolctl.cli.inputs import collect_rarely
from poolctl.config.load import load_config
from poolctl.controller.server import Visit
from poolctl.controller.status import Status
from poolctl.kube.dump import read_dumps
from poolctl.model.times import parse_time
from poolctl.planner.planning import plan
from poolctl.report.pages.dashboard import Dashboard
from poolctl.report.pages.plan_page import plan_page
from poolctl.snapshot.workload_names import workload_key


def measure(config, state, now):
    """In the order in which a visitor might open them, all from one plan. Each page must name what it is about."""
    made, dashboard = plan(state, config, now, bound=False), Dashboard()
    status = Status(dry_run=True, synced=True, latest=Cycle(Observation(config, state, now), made))
    node, pod = state.nodes[-1].name, next(each for each in state.pods if each.waiting)

    def served(path, **query):
        return lambda: dashboard.page(status, Visit(path, query)).html

    pages = {
        "overview": (served("/"), node),
        "refresh": (served("/"), node),
        "search": (served("/search", q=pod.name), pod.key),
        "node": (served("/node", name=node), node),
        "pod": (served("/pod", name=pod.key), "Existing and ordered nodes"),
        "workload": (served("/workload", name=workload_key(pod)), "Why its pods wait"),
        "file": (lambda: plan_page(made, state, config, now), state.pods[len(state.pods) // 2].key),
    }
    for name, (write, expected) in pages.items():
        began = time.process_time()
        html = write()
        seconds = time.process_time() - began
        assert expected in html, f"the {name} page lacks {expected}"
        yield name, {"seconds": seconds, "bytes": len(html.encode()), "sent": len(gzip.compress(html.encode(), 3))}


if __name__ == "__main__":
    given = load_config(sys.argv[1]), read_dumps([sys.argv[2]]), parse_time(sys.argv[3])
    collect_rarely()
    print(json.dumps(dict(measure(*given))))
