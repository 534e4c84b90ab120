"""An entry of `prepaid`: on-demand capacity that is paid for whether or not it runs."""

from typing import Self

from pydantic import model_validator

from poolctl.config.values import Count, Name, Price, Section


class Prepaid(Section):
    # What it covers: machines that match all that are given.
    node_group: Name | None = None
    family: Name | None = None
    zone: Name | None = None
    # How much, in one of these measures.
    nodes: Count | None = None
    cpu: Count | None = None  # whole cores
    per_hour: Price | None = None  # at the prices that the machines would otherwise have

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.node_group or self.family):
            raise ValueError("needs a nodeGroup or a family, like family: m6i")
        if sum(each is not None for each in (self.nodes, self.cpu, self.per_hour)) != 1:
            raise ValueError("needs exactly one of nodes, cpu and perHour")
        if self.nodes is not None and not self.node_group:
            raise ValueError("a family's machines differ in size; give cpu or perHour in place of nodes")
        if self.family and "." in self.family:
            raise ValueError(f"{self.family} is a machine type; its family is {self.family.partition('.')[0]}")
        return self

    @property
    def amount(self) -> float:
        return self.nodes or self.cpu or self.per_hour or 0

    @property
    def unit(self) -> str:
        return "nodes" if self.nodes is not None else "cpu" if self.cpu is not None else "perHour"

    @property
    def name(self) -> str:
        parts = (self.family, self.node_group and f"group {self.node_group}", self.zone)
        return " in ".join(filter(None, parts))

    def covers(self, group: str, machine_type: str, zone: str) -> bool:
        # A family's name ends at a dot on AWS, and at a hyphen on Google Cloud.
        family = machine_type.partition("." if "." in machine_type else "-")[0]
        return self.node_group in (None, group) and self.family in (None, family) and self.zone in (None, zone)
