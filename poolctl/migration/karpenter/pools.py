"""Each NodePool becomes a pool, with a group that chooses for each of its images."""

import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ValidationError

from poolctl.config.schema import Pool
from poolctl.config.values import as_name
from poolctl.migration.evidence import Evidence, Object
from poolctl.migration.groups import unique_name
from poolctl.migration.karpenter.launch_templates import ClassTranslation
from poolctl.migration.karpenter.objects import ClassSpec, NodeClass, NodePool, PoolSpec, of_kind, parsed, unread_fields
from poolctl.migration.karpenter.policy import pool_settings, summed_limits
from poolctl.migration.karpenter.requirements import Requirements, is_for_accelerators
from poolctl.migration.notes import Notes
from poolctl.migration.pools import without_empty, written_taints
from poolctl.migration.writing import Commented, plain
from poolctl.model import keys
from poolctl.model.errors import InputError
from poolctl.model.node import Node
from poolctl.model.prices import region_of, region_of_zone

NODE_POOL = "karpenter.sh/nodepool"
_NO_CLUSTER = "CLUSTER-NAME"


class Karpenter:
    """Karpenter's NodePools and EC2NodeClasses in a cluster. It is false if there is no NodePool."""

    def __init__(self, evidence: Evidence, notes: Notes) -> None:
        self._evidence, self._notes = evidence, notes
        self._pools = of_kind(evidence.objects, "karpenter.sh", "NodePool")
        self._classes = of_kind(evidence.objects, "karpenter.k8s.aws", "EC2NodeClass")
        self._carried: list[NodePool] = []
        self.launch_templates: list[dict[str, Any]] = []

    def __bool__(self) -> bool:
        return bool(self._pools)

    def owns(self, node: Node) -> bool:
        return node.labels.get(NODE_POOL) in self._pools

    def has(self, pattern: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in self._pools)

    def pools(self, only: Sequence[str], other_pools: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        written = list(other_pools)
        for name, found in sorted(self._pools.items()):
            if not only or any(fnmatchcase(name, pattern) for pattern in only):
                written += self._pool(found, written)
        if self._carried:
            self._notes.to_do.append(
                "Karpenter's nodes stay Karpenter's: poolctl counts their room, and ends only what it launched. "
                "docs/migration.md says how to move their pods over."
            )
        if self._carried and (queue := _first_name(_controller_settings(self._evidence.objects, "INTERRUPTION_QUEUE"))):
            self._notes.to_do.append(
                f"Once Karpenter has stopped, set `settings.interruptionQueue: {queue}`. Until then poolctl needs a "
                "queue of its own, since two readers of one would take each other's notices."
            )
        return written[len(other_pools) :]

    def limits(self, *, alone: bool) -> dict[str, str]:
        """`alone` if the config has no other pool, since these count over all."""
        try:
            summed = summed_limits(self._carried) if alone and self._carried else {}
        except ValueError as error:
            raise InputError(f"the limits of a NodePool: {error}") from error
        for each in self._carried:
            own = {name: amount for name, amount in each.spec.limits.items() if name != "nodes"}
            if own and (len(self._carried) > 1 or not summed):
                what = ", ".join(f"{name} {amount}" for name, amount in own.items())
                total = f"`settings.limits` has the sum over all pools of {', '.join(summed)}. " if summed else ""
                self._lose(each, f"its own limits of {what}. {total}To bound one pool, set its `maxSize`.")
        return summed

    def _lose(self, pool: NodePool, what: str) -> None:
        self._notes.not_from_karpenter.append(f"NodePool {pool.metadata.name}: {what}")

    def _pool(self, found: Object, others: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        pool = parsed(found, NodePool)
        name, template = pool.metadata.name, pool.spec.template
        node, reference = template.spec, template.spec.node_class_ref

        def lost(what: str) -> None:
            self._lose(pool, what)

        if reference.kind != "EC2NodeClass":
            lost(f"all of it, since its nodes come from a {reference.kind}, and poolctl launches only from EC2.")
            return []
        if reference.name not in self._classes:
            lost(f"all of it, since the EC2NodeClass {reference.name} was not found. A dump needs `ec2nodeclasses`.")
            return []
        source = self._class(self._classes[reference.name])
        requirements = Requirements(node.requirements, lost)
        if source.stated_family.lower().startswith("windows") or not requirements.allows(keys.OS, "linux"):
            lost("all of it, since the ec2 provider launches only Linux.")
            return []
        taken = {group["name"] for each in others for group in each.get("nodeGroups", ())}
        if not (groups := list(self._groups(pool, source, requirements, taken))):
            lost(f"all of it, since no image of {source.title} suits its requirements.")
            return []
        for field in unread_fields(found["spec"], PoolSpec):
            lost(f"{field}.")
        if template.metadata.annotations:
            lost(f"the annotations on its nodes: {', '.join(sorted(template.metadata.annotations))}.")
        if node.termination_grace_period:
            lost("terminationGracePeriod. poolctl never forces a pod out, and undoes a drain after `drainTimeout`.")
        entry = without_empty(
            name=unique_name(name, {each["name"] for each in others}),
            labels={NODE_POOL: as_name(name), **template.metadata.labels, **requirements.labels},
            taints=written_taints(node.taints),
            startupTaints=[each.key for each in node.startup_taints],
        )
        entry |= pool_settings(pool.spec, lost) | {"nodeGroups": groups}
        try:
            Pool.model_validate(plain(entry))
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"NodePool {name}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
        self._carried.append(pool)
        return [entry]

    def _class(self, found: Object) -> ClassTranslation:
        source = ClassTranslation(parsed(found, NodeClass), self._notes.to_do, self._notes.not_from_karpenter)
        for field in unread_fields(found["spec"], ClassSpec):
            source.not_carried.append(f"{source.title}: {field}. If you need it, put it into the launch template.")
        if any(not each.id for each in source.node_class.spec.ami_selector_terms):
            source.not_carried.append(
                f"{source.title}: following new images. A launch template has one; to upgrade, give it a new version."
            )
        return source

    def _groups(
        self, pool: NodePool, source: ClassTranslation, requirements: Requirements, taken: set[str]
    ) -> Iterator[dict[str, Any]]:
        name, node_class = pool.metadata.name, source.node_class
        nodes = [node for node in self._evidence.state.nodes if node.labels.get(NODE_POOL) == name]
        images = list(requirements.images(node_class, nodes))
        if images and (kinds := " and ".join(requirements.left_out(node_class, images))):
            self._lose(pool, f"{kinds} machines, which it allows but neither names nor has. Those need another group.")
        cluster = self._cluster(node_class)
        regions = {region_of_zone(each.zone) for each in node_class.status.subnets} or set(map(region_of, nodes))
        for arch, image in images:
            words = [name, *["arm"] * (arch == "arm64"), *["gpu"] * is_for_accelerators(image)]
            taken.add(group := unique_name("-".join(words) if len(images) > 1 else name, taken))
            template = f"{cluster}-{group}"[-128:]
            try:
                self.launch_templates.append(source.launch_template(template, image, pool.spec.template.spec))
            except ValueError as error:
                raise InputError(f"{source.title}: its userData or blockDeviceMappings: {error}") from error
            provider = {"type": "ec2", "cluster": cluster, "launchTemplate": template, **source.provider_fields()}
            yield without_empty(
                name=group,
                priority=pool.spec.weight and Commented(pool.spec.weight, "weight"),
                choose=requirements.choose(arch, image),
                provider=provider | without_empty(region=len(regions) == 1 and min(regions)),
            )

    def _cluster(self, node_class: NodeClass) -> str:
        """From Karpenter's own settings, or else from the tags by which its guide has subnets found."""
        spec = node_class.spec
        tags = [
            item
            for each in (*spec.subnet_selector_terms, *spec.security_group_selector_terms)
            for item in each.tags.items()
        ]
        if name := _first_name(_controller_settings(self._evidence.objects, "CLUSTER_NAME")):
            return name
        hints = [value for key, value in tags if key == "karpenter.sh/discovery"]
        hints += [key.rpartition("/")[2] for key, _ in tags if key.startswith("kubernetes.io/cluster/")]
        name = _first_name(hints) or _NO_CLUSTER
        self._notes.to_do.append(
            f"Karpenter's Deployment was not found. `cluster: {name}` must be the EKS cluster's name."
        )
        return name


def _first_name(candidates: Collection[str]) -> str:
    return next((each for each in candidates if re.fullmatch("[0-9A-Za-z][-A-Za-z0-9_]{0,99}", each)), "")


def _controller_settings(objects: Sequence[Object], name: str) -> list[str]:
    """The values of one variable in the environment of Karpenter's Deployment or pods."""
    variables = []
    for each in objects:
        match each:
            case {"spec": {"template": {"spec": {"containers": [*containers]}}} | {"containers": [*containers]}}:
                for container in containers:
                    match container:
                        case {"image": str(image), "env": [*env]} if "karpenter/controller" in image:
                            variables += env
    return [str(each.get("value") or "") for each in variables if isinstance(each, dict) and each.get("name") == name]
