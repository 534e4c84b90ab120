"""MatchNodeSelector, for `nodeSelector` and required node affinity, and HostName, for `nodeName`."""

from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.selectors import NodeSelectorTerm, Requirement
from poolctl.predicates.base import NodeView, Reason, StaticRule
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Trial

Terms = tuple[NodeSelectorTerm, ...]
Wants = tuple[Labels, Terms | None]


class NodeSelectorMismatch(Reason, frozen=True):
    key: str
    wanted: str
    found: str | None

    def __str__(self) -> str:
        found = "no such label" if self.found is None else self.found
        return f"needs the label {self.key}={self.wanted}; the node has {found}"


class NodeAffinityMismatch(Reason, frozen=True):
    terms: Terms

    def __str__(self) -> str:
        return f"needs a node with {' or '.join(map(str, self.terms)) or 'one of no terms'}"


def terms_view(terms: Terms, *labels: str) -> NodeView:
    keys = {*labels, *(each.key for term in terms for each in term.expressions)}
    return NodeView(tuple(sorted(keys)), ("name",) if any(term.fields for term in terms) else ())


def terms_anchor(terms: Terms) -> Requirement | None:
    if len(terms) != 1:
        return None
    return next((each for each in (*terms[0].fields, *terms[0].expressions) if each.operator == "In"), None)


class MatchNodeSelector(StaticRule[Wants]):
    name = "MatchNodeSelector"

    def wants(self, pod: PodClass, trial: Trial) -> Wants | None:
        selector, terms = pod.spec.node_selector, pod.spec.node_affinity
        return (selector, terms) if selector or terms is not None else None

    def check(self, wants: Wants, node: Node) -> Reason | None:
        selector, terms = wants
        for key, value in sorted(selector.items()):
            if node.labels.get(key) != value:
                return NodeSelectorMismatch(key, value, node.labels.get(key))
        if terms is not None and not any(term.matches(node.name, node.labels) for term in terms):
            return NodeAffinityMismatch(terms)
        return None

    def view(self, wants: Wants) -> NodeView:
        return terms_view(wants[1] or (), *wants[0])

    def anchor(self, wants: Wants) -> Requirement | None:
        selector, terms = wants
        exact = (Requirement(key, "In", (value,)) for key, value in selector.items())
        return terms_anchor(terms or ()) or next(exact, None)


class BoundElsewhere(Reason, frozen=True):
    node: str

    def __str__(self) -> str:
        return f"names the node {self.node}"


class HostName(StaticRule[str]):
    name = "HostName"

    def wants(self, pod: PodClass, trial: Trial) -> str | None:
        return pod.spec.host_name or None

    def check(self, wants: str, node: Node) -> Reason | None:
        return None if node.name == wants else BoundElsewhere(wants)

    def view(self, wants: str) -> NodeView:
        return NodeView(fields=("name",))


NODE_SELECTOR = MatchNodeSelector()
