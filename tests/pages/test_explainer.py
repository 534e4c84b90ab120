"""The pages explain everything from one plan, where `poolctl explain` plans afresh each time."""

import random

import pytest

from poolctl.cli import demo
from poolctl.explain.nodes import NodeExplainer
from poolctl.explain.pods import explain_pod
from poolctl.explain.replan import Replan
from poolctl.report.pages.explainer import Explainer


@pytest.mark.parametrize("seed", range(2))
def test_no_explanation_depends_on_those_that_were_asked_for_before(seed):
    given = demo.cluster(), demo.config(), demo.NOW
    subjects = [*(pod for pod in given[0].pods if pod.waiting), *given[0].pods[:4], *NodeExplainer(*given).names()]
    explainer = Explainer(Replan(*given))
    for each in random.Random(seed).sample(subjects, 14):
        if isinstance(each, str):
            assert explainer.node(each) == NodeExplainer(*given).explain(each)
        else:
            assert explainer.pod(each) == explain_pod(*given, each)
