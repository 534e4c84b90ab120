"""The immutable building blocks that let equal pods share one value."""

from typing import NoReturn, Self, TypeVar

V = TypeVar("V")


class FrozenMap(dict[str, V]):
    """A hashable, read-only dict. It subclasses dict because lookups are on the planner's hot path."""

    __slots__ = ("_hash",)
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, V]]]:
        return type(self), (dict(self),)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"{type(self).__name__} is read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class Labels(FrozenMap[str]):
    """Labels or annotations."""

    __slots__ = ()


NO_LABELS = Labels()
