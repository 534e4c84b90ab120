"""A Kubernetes node autoscaler and resource-pool capacity controller.

The names here and in `poolctl.testing` are the Python API. Each is imported on first use, so commands start fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from poolctl.api import Cluster as Cluster
    from poolctl.model import resource_names as resource_names
    from poolctl.model import traits as traits
    from poolctl.model.errors import InputError as InputError
    from poolctl.model.errors import PluginError as PluginError
    from poolctl.model.errors import PoolctlError as PoolctlError
    from poolctl.model.node import Node as Node
    from poolctl.model.pod import Pod as Pod
    from poolctl.model.resources import Resources as Resources
    from poolctl.planner.result import Plan as Plan
    from poolctl.predicates.base import Reason as Reason
    from poolctl.predicates.plugins import NodePlugin as NodePlugin
    from poolctl.predicates.plugins import Plugin as Plugin
    from poolctl.predicates.registry import Registry as Registry
else:
    _HOMES = {
        "Cluster": "api",
        "InputError": "model.errors",
        "Node": "model.node",
        "NodePlugin": "predicates.plugins",
        "Plan": "planner.result",
        "Plugin": "predicates.plugins",
        "PluginError": "model.errors",
        "Pod": "model.pod",
        "PoolctlError": "model.errors",
        "Reason": "predicates.base",
        "Registry": "predicates.registry",
        "Resources": "model.resources",
    }
    _MODULES = ("resource_names", "traits")
    __all__ = [*_HOMES, *_MODULES]

    def __getattr__(name):
        if name in _MODULES:
            return import_module(f"poolctl.model.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'poolctl' has no attribute {name!r}")
        return getattr(import_module(f"poolctl.{_HOMES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
