"""Which files of a folder are dumps. A troubleshoot.sh support bundle is read by its own layout."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from poolctl.kube.kinds import KINDS
from poolctl.model.errors import InputError

MAX_FOLDER_DEPTH = 32
# `kubectl cluster-info dump` makes a folder and a file for each pod, so this is thrice what 150,000 pods bring.
MAX_FOLDER_ENTRIES = 1_000_000

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_RESOURCES = "cluster-resources"
# A bundle has NAME.json or NAME/NAMESPACE.json, and NAME-errors.json if it could not list them. Older bundles do not
# name their objects' kind.
_BUNDLED = {kind.plural: kind.name for kind in KINDS if not kind.custom} | {
    "pod-disruption-budgets": "PodDisruptionBudget",
    "pvcs": "PersistentVolumeClaim",
    "pvs": "PersistentVolume",
    "storage-classes": "StorageClass",
    "deployments": "Deployment",  # `poolctl init` looks for Cluster Autoscaler in these two
    "configmaps": "ConfigMap",
}


@dataclass(frozen=True, slots=True)
class Member:
    """A file in a folder."""

    path: Path
    kind: str = ""  # of its objects, where a bundle's layout tells
    lists_errors: bool = False  # it says why objects of that kind are missing


def members(folder: Path) -> Iterator[Member]:
    """In the order of their names. Hidden entries are left out, and links to folders are not followed."""
    return _Walk(folder).below(folder, 0)


class _Walk:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen = 0

    def below(self, folder: Path, depth: int) -> Iterator[Member]:
        if depth > MAX_FOLDER_DEPTH:
            raise InputError(f"{self._root}: folders are nested deeper than the limit of {MAX_FOLDER_DEPTH} levels")
        entries = self._entries(folder)
        names = {each.name for each in entries}
        if _RESOURCES in names and names & {"version.yaml", "cluster-info", "analysis.json"}:
            # The rest of a bundle is logs and the output of commands.
            yield from self._bundled(folder / _RESOURCES)
        elif names & {"nodes.json", "pods"} and ("auth-cani-list" in names or folder.resolve().name == _RESOURCES):
            yield from self._bundled(folder)
        else:
            for each in entries:
                if each.is_dir() and not each.is_symlink():
                    yield from self.below(each, depth + 1)
                elif each.suffix.lower() in _SUFFIXES and (each.is_file() or not each.exists()):
                    yield Member(each)  # a broken link is reported when it is opened

    def _bundled(self, folder: Path) -> Iterator[Member]:
        for each in self._entries(folder):
            name = each.name.removesuffix(".json").removesuffix("-errors")
            if name in _BUNDLED:
                errors = each.name.endswith("-errors.json")
                yield from (Member(file, _BUNDLED[name], errors) for file in self._json_files(each))
            elif each.name == "custom-resources":
                for resource in self._entries(each):
                    if resource.name != "custom-resources-errors.json":
                        yield from map(Member, self._json_files(resource))

    def _json_files(self, path: Path) -> list[Path]:
        found = self._entries(path) if path.is_dir() else [path]
        return [each for each in found if each.suffix == ".json" and each.is_file()]

    def _entries(self, folder: Path) -> list[Path]:
        entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
        self._seen += len(entries)
        if self._seen > MAX_FOLDER_ENTRIES:
            raise InputError(f"{self._root}: holds more files than the limit of {MAX_FOLDER_ENTRIES:,}")
        return entries
