"""How plan, status, explain and the metrics show a rollout."""

from io import StringIO

from rich.console import Console

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.observation import Observation
from poolctl.config.load import parse_config
from poolctl.controller.metrics import Metrics
from poolctl.controller.status import Status
from poolctl.explain.nodes import NodeExplainer
from poolctl.planner.planning import plan
from poolctl.report.explanations import node_report
from poolctl.report.pages.plan_page import plan_page
from poolctl.report.plan_table import plan_report
from poolctl.report.status_table import status_report
from poolctl.status.survey import Survey
from tests.planner.plans import NOW, state_of
from tests.planner.test_rollouts import aged, busy, fleet

STATE = state_of([*fleet(8), *busy("held", pod={"owner": None})])
CONFIG = parse_config(aged(settings={"maxConcurrentDrains": 2}))
PROGRESS = "9 nodes left (2 leaving, 6 waiting, 1 held). Next is n2."


def shown(blocks):
    console = Console(file=StringIO(), width=300)
    for block in blocks:
        console.print(block)
    return console.file.getvalue()


def test_plan_status_and_the_page_say_what_is_left_what_is_next_and_what_holds_the_rest():
    made = plan(STATE, CONFIG, NOW)
    for out in (shown(plan_report(made, STATE)), shown(status_report(Survey(STATE, CONFIG, NOW).status()))):
        assert PROGRESS in out
        assert "held: BarePod: default/on-held has no controller" in out
        assert "Overdue: in pool main, 1 node is past maxNodeAge" in out
    assert PROGRESS in plan_page(made, STATE, CONFIG, NOW)


def test_explain_places_a_node_in_its_rollout():
    out = shown(node_report(NodeExplainer(STATE, CONFIG, NOW).explain("n5")))
    assert "it passed maxNodeAge (12h)" in out
    assert "9 nodes left, and n2 is next" in out


def test_explain_says_what_puts_a_due_node_off():
    closed = parse_config(aged(drainsByCause={"expired": 0}))
    holds = {each.reason: each.change for each in NodeExplainer(STATE, closed, NOW).explain("n5").holds}
    assert "drainsByCause.expired" in holds["OutsideWindow"]


def test_overdue_nodes_are_counted_by_what_holds_them():
    registry = Metrics(Status(latest=Cycle(Observation(CONFIG, STATE, NOW), plan(STATE, CONFIG, NOW)))).registry
    assert registry.get_sample_value("poolctl_overdue_nodes", {"pool": "main", "reason": "BarePod"}) == 1
    waiting = {"pool": "main", "cause": "Expired", "state": "Waiting"}
    assert registry.get_sample_value("poolctl_rollout_nodes", waiting) == 6
