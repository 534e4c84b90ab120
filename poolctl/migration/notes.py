"""What `poolctl init` has to tell its user."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    """Each entry is a sentence or two: what is the matter, and what to do about it."""

    to_do: list[str] = field(default_factory=list)
    not_carried: list[str] = field(default_factory=list)
    not_from_karpenter: list[str] = field(default_factory=list)

    def sections(self) -> list[tuple[str, list[str]]]:
        titled = (
            ("To check or fill in", self.to_do),
            ("Not carried over from Cluster Autoscaler", self.not_carried),
            ("Not carried over from Karpenter", self.not_from_karpenter),
        )
        return [(title, list(dict.fromkeys(entries))) for title, entries in titled if entries]
