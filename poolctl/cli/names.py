"""Finding the pod or node that a person named, or else the names that they may have meant."""

import difflib
import heapq
from collections.abc import Sequence
from itertools import takewhile
from operator import eq

from poolctl.model.errors import InputError
from poolctl.model.pod import Pod

_SUGGESTIONS = 3
_COMPARED = 2000  # difflib is slow, so it sees only the names that share the longest start or end


def find_pod(pods: Sequence[Pod], typed: str) -> Pod:
    """By `namespace/name`, or by its name alone if no other pod has that."""
    typed = typed.strip()
    found = [pod for pod in pods if typed in (pod.key, pod.name)]
    if not found and typed.startswith("pod/"):  # as `kubectl get -o name` writes it
        return find_pod(pods, typed.removeprefix("pod/"))
    if len(found) == 1:
        return found[0]
    if found:
        keys = sorted(pod.key for pod in found)
        raise InputError(f"{len(keys)} pods are called {typed!r}; give the namespace too, as in {_either(keys)}")
    names = [pod.key for pod in sorted(pods, key=lambda pod: (not pod.waiting, pod.namespace, pod.name))]
    raise _unknown("pod", typed, names)


def find_node(names: Sequence[str], typed: str) -> str:
    name = typed.strip().removeprefix("node/")
    if name not in names:
        raise _unknown("node", name, names)
    return name


def _unknown(noun: str, typed: str, names: Sequence[str]) -> InputError:
    if not names:
        return InputError(f"there is no {noun} {typed[:330]!r}: the cluster that was read has no {noun}s")
    near = _near(typed[:330].lower(), names)
    hint = f"did you mean {_either(near)}?" if near else f"its {noun}s include {', '.join(names[:_SUGGESTIONS])}"
    return InputError(f"the cluster has no {noun} {typed[:330]!r}; {hint}")


def _near(typed: str, names: Sequence[str]) -> list[str]:
    """Names that begin with it, as a workload's pods do; then those in another namespace; then those spelt alike."""
    bare = typed.rpartition("/")[2]
    begun = [name for name in names if typed and (name.startswith(typed) or f"/{typed}" in name)]
    moved = [name for name in names if name.endswith(f"/{bare}")]
    if begun or moved:
        return list(dict.fromkeys([*moved, *begun]))

    def comparable(name: str) -> str:
        return name if "/" in typed else name.rpartition("/")[2]

    def shared(name: str) -> int:
        own = comparable(name)
        return _shared_start(typed, own) + _shared_start(typed[::-1], own[::-1])

    candidates = {comparable(name): name for name in reversed(heapq.nlargest(_COMPARED, names, key=shared))}
    return [candidates[each] for each in difflib.get_close_matches(typed, candidates, _SUGGESTIONS)]


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _either(names: Sequence[str]) -> str:
    *others, last = names[:_SUGGESTIONS]
    return f"{', '.join(others)} or {last}" if others else last
