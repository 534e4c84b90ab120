"""The config that cycles run on, with its discovered groups, and the providers of all its groups."""

import threading
from collections.abc import Callable, Sequence

import structlog

from poolctl.config.resolving import with_discovered
from poolctl.config.schema import Config
from poolctl.kube.client import KubeClient
from poolctl.model.discovered import Findings
from poolctl.model.node import Node
from poolctl.providers.discoverer import Discoverer
from poolctl.providers.loading import provider_class
from poolctl.providers.provider_set import READ_TIMEOUT, ProviderSet

log = structlog.get_logger()


class GroupsInUse:
    def __init__(
        self, config: Config, client: KubeClient, connect: Callable[[Config], ProviderSet], leading: threading.Event
    ) -> None:
        """It does no I/O, so nothing is discovered until the first `update`."""
        for entry in config.discovery:
            provider_class(entry.type)
        self._connect, self._leading = connect, leading
        self._discoverer = Discoverer(client, READ_TIMEOUT)
        self._given = self.config = config
        self._findings = Findings()
        self.providers = connect(config)

    @property
    def discovery_errors(self) -> tuple[str, ...]:
        return self._findings.errors

    def update(self, given: Config, nodes: Callable[[], Sequence[Node]]) -> bool:
        """Returns whether the groups changed. If it raises PoolctlError, `given` is refused and they have not."""
        findings = self._discoverer.findings(given, nodes() if given.discovery else ())
        if given is self._given and findings == self._findings:
            return False
        config = with_discovered(given, findings)
        # New providers forget their caches, so a changed price or warning does not replace them.
        if changed := given is not self._given or _resized(config) != _resized(self.config):
            providers, old = self._connect(config), self.providers
            old.close()
            self.providers = providers
            providers.start(self._leading)
        before, after = ({group.name for group in each.groups} for each in (self._findings, findings))
        for event, names in (("discovered node groups", after - before), ("dropped node groups", before - after)):
            if names:
                log.info(event, groups=sorted(names))
        self._given, self._findings, self.config = given, findings, config
        return changed

    def close(self) -> None:
        self._discoverer.close()
        self.providers.close()


def _resized(config: Config) -> dict[str, object]:
    return {group.name: (group.provider, group.machine_types, group.zones) for _, group in config.node_groups}
