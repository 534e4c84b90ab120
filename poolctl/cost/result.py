"""What `poolctl cost` and `poolctl prices` report. The JSON forms are public formats, and money is in US dollars."""

from typing import Literal

from pydantic import Field

from poolctl.planner.result import PrepaidUse, _Record

ShareKind = Literal["pods", "daemons", "reservation"]
SavingKind = Literal["Remove", "Replace", "Hold", "MachineType"]


class Share(_Record):
    name: str
    per_hour: float
    kind: ShareKind = "pods"
    pods: int = 0
    cpu_per_hour: float = 0.0
    memory_per_hour: float = 0.0
    gpu_per_hour: float = 0.0


class PoolCost(_Record):
    name: str
    nodes: int
    per_hour: float
    idle_per_hour: float
    settled_per_hour: float


class Saving(_Record):
    """Remove and Replace are part of the settled bill. The others come on top of it, each taken alone."""

    kind: SavingKind
    per_hour: float
    what: str
    step: str
    reasons: list[str] = Field(default=[])  # of a Hold: words from docs/reasons.md
    nodes: list[str] = Field(default=[])  # those that would go
    workloads: list[str] = Field(default=[])  # of a Hold: those that hold the nodes
    machine_type: str = ""
    at_most: bool = False  # it was worked out from idle room, and not planned


class MachinePrice(_Record):
    name: str
    capacity_type: str
    place: str  # a zone or a region; empty means anywhere
    per_hour: float
    source: str  # config, file, aws, aws-spot, azure, google, prepaid or estimate
    nodes: int = 0


class Cost(_Record):
    api_version: Literal["poolctl.io/v1"] = "poolctl.io/v1"
    kind: Literal["Cost"] = "Cost"
    estimated: bool
    by: str
    total_per_hour: float  # `shares` and `idle_per_hour` add up to it
    estimated_per_hour: float  # the part of it that is estimated
    idle_per_hour: float
    shares: list[Share]
    settled_per_hour: float
    at_rest: bool  # false if the work ran out first, so that poolctl may save more
    growth_per_hour: float  # what the settled bill pays for new nodes, other than cheaper replacements
    lower_bound_per_hour: float
    savings: list[Saving]
    pools: list[PoolCost]
    prices: list[MachinePrice]
    notes: list[str]
    prepaid: list[PrepaidUse] = Field(default=[])  # their machines count as free in every other figure

    @property
    def saved_per_hour(self) -> float:
        """By poolctl's own removals and replacements."""
        return sum(each.per_hour for each in self.savings if each.kind in ("Remove", "Replace"))


class Origin(_Record):
    name: str
    region: str
    fetched_at: str | None
    prices: int


class PriceReport(_Record):
    api_version: Literal["poolctl.io/v1"] = "poolctl.io/v1"
    kind: Literal["Prices"] = "Prices"
    sources: list[Origin]
    prices: list[MachinePrice]
    notes: list[str] = Field(default=[])
