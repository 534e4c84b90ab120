"""NodeDeclaredFeatures: a pod that uses a new kubelet feature needs a node that declares it."""

from poolctl.model.node import Node
from poolctl.predicates.base import NodeView, Reason, StaticRule
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Trial


class MissingNodeFeature(Reason, frozen=True):
    feature: str

    def __str__(self) -> str:
        return f"needs a node that declares the feature {self.feature}"


class NodeDeclaredFeatures(StaticRule[tuple[str, ...]]):
    name = "NodeDeclaredFeatures"

    def wants(self, pod: PodClass, trial: Trial) -> tuple[str, ...] | None:
        needed = pod.spec.node_features
        if not needed:
            return None
        enforced = trial.cached(self.name, lambda: _is_enforced(trial))
        return needed if enforced else None

    def check(self, wants: tuple[str, ...], node: Node) -> Reason | None:
        return next((MissingNodeFeature(name) for name in wants if name not in node.features), None)

    def view(self, wants: tuple[str, ...]) -> NodeView:
        return NodeView(fields=("features",))


def _is_enforced(trial: Trial) -> bool:
    """The feature gate is off where no node declares anything, and such a pod was bound all the same."""
    bound = any(pod.node_name and pod.spec.node_features for pod in trial.state.pods)
    return not bound or any(node.features for node in trial.state.nodes)
