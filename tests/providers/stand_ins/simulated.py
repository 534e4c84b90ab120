"""The simulated provider's side of the conformance suite: its machines are Nodes."""

from poolctl.testing import a_node
from tests.providers.stand_ins.web import Relay


class SimulatedCloud(Relay):
    """poolctl reaches the API server through this, so that answers can be lost on the way."""

    def __init__(self, plane):
        super().__init__(plane.url, plane.certificate, plane.token)
        self._api = plane.api
        self._blocks = {}

    def add_group(self, name, machines=0):
        self._api.create(*(a_node(f"{name}-{i}", group=name, providerID=f"test://{name}-{i}") for i in range(machines)))
        return self._blocks.setdefault(name, {"type": "simulated"})

    def size(self, name):
        return len(self.machines(name))

    def machines(self, name):
        nodes = self._api.list("Node", labelSelector=f"poolctl.io/node-group={name}")
        return sorted(each["spec"]["providerID"] for each in nodes)

    def lose_next_answer(self):
        self.lose_answer_to = "^(POST|DELETE) /api/v1/nodes"

    def run_out_of_stock(self, name):
        self._blocks[name]["stock"] = self.size(name)
