"""etcd, the Kubernetes servers, kubectl and helm, fetched once from conda-forge."""

import asyncio
import fcntl
import os
from functools import cache
from pathlib import Path

KUBERNETES_VERSION = "1.34.3"
PACKAGES = [
    f"kubernetes-server =={KUBERNETES_VERSION}",
    f"kubernetes-client =={KUBERNETES_VERSION}",
    "etcd",
    "kubernetes-helm",
]
# Read on import, before a test points HOME elsewhere.
CACHE = Path(os.environ.get("POOLCTL_TEST_CACHE") or Path.home() / ".cache" / "poolctl-tests")


def binary(name):
    """The path of etcd, kube-apiserver, kube-scheduler, kube-controller-manager, kubectl or helm."""
    return str(_prefix() / "bin" / name)


@cache
def _prefix():
    prefix = CACHE / f"kubernetes-{KUBERNETES_VERSION}"
    complete = prefix / "complete"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            asyncio.run(_install(prefix))
            complete.touch()
    return prefix


async def _install(prefix):
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        PACKAGES,
        gateway=rattler.Gateway(cache_dir=CACHE / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)


if __name__ == "__main__":
    print(_prefix() / "bin")
