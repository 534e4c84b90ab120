"""etcd, the Kubernetes servers, kubectl and helm, fetched once from conda-forge; and promtool, from Debian."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import tempfile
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


def promtool():
    found = _installed_promtool()
    assert found, "put promtool on PATH or, on Debian 12, run `python -m tests.support.binaries`"
    return found


def _installed_promtool():
    return shutil.which("promtool") or shutil.which("promtool", path=CACHE)


def _fetch_promtool():
    """conda-forge has none, and installing Debian's package would start a server. So it is only unpacked."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "download", "-qq", "prometheus"], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", *Path(folder).glob("*.deb"), folder], check=True)
        shutil.move(Path(folder, "usr/bin/promtool"), CACHE)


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
    if not _installed_promtool():
        _fetch_promtool()
