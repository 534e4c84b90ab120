"""What poolctl has made in EC2, and no group of the config needs any more."""

import time
from collections.abc import Iterable, Iterator, Mapping

import structlog

from poolctl.providers.aws.api import Aws
from poolctl.providers.base import ProviderContext
from poolctl.providers.ec2.instances import GROUP_TAG, OWNER_TAG, Instance, Instances, tags_of
from poolctl.providers.ec2.setup import TEMPLATE_PREFIX, Setup
from poolctl.providers.registration import Registered

log = structlog.get_logger()


class Leftovers:
    def __init__(self, aws: Aws, instances: Instances, context: ProviderContext) -> None:
        self._aws, self._instances, self._context = aws, instances, context
        self._groups = {group.name for _, group in context.config.node_groups}

    def without_group(self, instances: Iterable[Instance]) -> list[Instance]:
        own = (each for each in instances if each.alive and each.owner == self._instances.owner)
        return [each for each in own if each.group not in self._groups]

    def end_instances(self) -> None:
        """The planner ends a group's machines that never register. These have no group left."""
        before = time.time() - self._context.config.settings.provision_timeout
        if late := [each for each in self.without_group(self._instances.read()) if each.launched < before]:
            registered = Registered(self._context)
            for each in (each for each in late if each.provider_id not in registered):
                if (fresh := self._instances.find(each.group, each.provider_id)) and fresh.alive:
                    self._instances.terminate(fresh)
                    log.info("ended an instance with neither a group nor a Node", instance=each.id, group=each.group)

    def unused_templates(self, setups: Mapping[str, Setup]) -> Iterator[str]:
        """A group that is in the config but not in `setups` keeps all of its templates."""
        owner = self._instances.owner
        filters = [{"Name": f"tag:{OWNER_TAG}", "Values": [owner]}]
        for each in list(self._aws.pages("ec2", "describe_launch_templates", "LaunchTemplates", Filters=filters)):
            tags, name = tags_of(each), each["LaunchTemplateName"]
            if tags.get(OWNER_TAG) != owner or not name.startswith(TEMPLATE_PREFIX):
                continue
            setup = setups.get(group := tags.get(GROUP_TAG, ""))
            if group not in self._groups or (setup and all(name != own.name for own in setup.templates.values())):
                yield name
