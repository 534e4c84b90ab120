"""Predicates by name, and the list of them that `settings.predicates` asks for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Self, cast

from poolctl.config.schema import Predicates
from poolctl.config.values import near_match, quoted
from poolctl.model.errors import InputError, PluginError
from poolctl.predicates import builtin
from poolctl.predicates.arguments import checked_arguments, parameters_of
from poolctl.predicates.base import Predicate
from poolctl.predicates.plugins import blamed, guarded

ENTRY_POINTS = "poolctl.predicates"

Factory = Callable[..., object]

_DEFAULTS = (*builtin.DEFAULT_FILTERS, *builtin.DEFAULT_SCORES)
_BUILT_IN = (*_DEFAULTS, *builtin.OPT_IN)
_built_in_parameters: Callable[[Factory], dict[str, Any]] = cache(parameters_of)  # every plan asks


class Registry:
    """Maps names to factories. A factory is a class or a function whose parameters are the predicate's `args`."""

    def __init__(self, factories: Mapping[str, Factory] | None = None) -> None:
        self._factories: dict[str, Factory] = dict(factories or {})
        self._sets: dict[str, list[str]] = {}
        self._installed = False

    @classmethod
    def default(cls) -> Self:
        """The built-in predicates and every installed plug-in. A plug-in is imported only once it is enabled."""
        registry = cls({each.name: each for each in _BUILT_IN})
        registry._sets = {name: [each.name for each in members] for name, members in builtin.SETS.items()}
        registry._installed = True
        return registry

    @property
    def names(self) -> list[str]:
        return sorted({*self._factories, *self._sets, *(each.name for each in self._entry_points())})

    def register(self, name: str, factory: Factory) -> None:
        self.merge(Registry({name: factory}))

    def merge(self, other: "Registry") -> None:
        """Add all of its predicates, or none if a name is taken."""
        if taken := sorted({*self.names} & {*other.names}):
            raise PluginError(f"a predicate is already registered as {', '.join(taken)}")
        self._factories |= other._factories
        self._sets |= other._sets
        self._installed |= other._installed

    def build(self, settings: Predicates | None = None) -> Sequence[Predicate]:
        """Those that are on by default, less `disable`, plus `enable`. Raises InputError or PluginError."""
        settings = settings or Predicates()
        mistakes = list(self._mistakes(settings))
        chosen: dict[str, Mapping[str, Any]] = {each.name: {} for each in _DEFAULTS if each.name in self._factories}
        for name in settings.disable:
            for member in self._members(name):
                chosen.pop(member, None)
        for entry in settings.enable:
            chosen.update({member: entry.args or chosen.get(member, {}) for member in self._members(entry.name)})
        built: list[Predicate] = []
        for name in filter(self._knows, chosen):
            try:
                built += self._make(name, chosen[name])
            except InputError as error:
                mistakes += (f"enable[{name}].{line}" for line in error.lines)
        if mistakes:
            raise InputError(*(f"settings.predicates.{each}" for each in mistakes))
        return built

    def _entry_points(self) -> Sequence[EntryPoint]:
        return list(entry_points(group=ENTRY_POINTS)) if self._installed else ()

    def _knows(self, name: str) -> bool:
        # Listing the installed packages is slow, so it is left for names that are not built in.
        return name in self._factories or name in self._sets or name in self.names

    def _members(self, name: str) -> list[str]:
        return self._sets.get(name, [name])

    def _mistakes(self, settings: Predicates) -> Iterator[str]:
        enabled = [entry.name for entry in settings.enable]
        for key, names in (("enable", enabled), ("disable", settings.disable)):
            for name in dict.fromkeys(names):
                if not self._knows(name):
                    yield f"{key}: unknown predicate {quoted(name)}{near_match(name, self.names)}"
        installed = {each.name: each.value for each in self._entry_points()} if enabled else {}
        for name in dict.fromkeys(enabled):
            if name in installed and (name in self._factories or name in self._sets):
                yield f"enable: {quoted(name)} is built in, and also the name of the plug-in {installed[name]}"
            if enabled.count(name) > 1:
                yield f"enable: {quoted(name)} is listed twice"
            if name in settings.disable or set(self._members(name)) & set(settings.disable):
                yield f"enable: {quoted(name)} is also under disable, whole or in part"
        for entry in settings.enable:
            if entry.args and entry.name in self._sets:
                yield f"enable[{entry.name}].args: give them to one of {', '.join(self._sets[entry.name])}"

    def _make(self, name: str, args: Mapping[str, Any]) -> list[Predicate]:
        factory = self._factories.get(name) or self._load(name)
        if factory in _BUILT_IN:
            return [factory(**checked_arguments(_built_in_parameters(factory), args))]
        arguments = checked_arguments(blamed(name, lambda: parameters_of(factory)), args)
        return guarded(name, blamed(name, lambda: factory(**arguments)))

    def _load(self, name: str) -> Factory:
        first, *others = (each for each in self._entry_points() if each.name == name)
        if others:
            raise PluginError(f"two plug-ins are installed as {name}: {first.value} and {others[0].value}")
        return cast(Factory, blamed(name, first.load))
