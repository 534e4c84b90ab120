"""The lock file, and `scripts/release`."""

import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.chart import ROOT, helm, only
from tests.support.binaries import binary


def test_the_lock_pins_every_library_to_a_version_that_the_project_accepts():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (each for extra in project["optional-dependencies"].values() for each in extra)
    for wanted in map(Requirement, (*project["dependencies"], *extras)):
        versions = [str(pin.specifier).removeprefix("==") for pin in pins if pin.name == canonicalize_name(wanted.name)]
        assert versions or wanted.name == "poolctl", f"remake the lock: it lacks {wanted}"
        assert all(each in wanted.specifier for each in versions), f"remake the lock: it is outside {wanted}"


@pytest.fixture
def release(tmp_path):
    """Runs the script in a repository of its own."""
    for name in ("poolctl", "deploy", "scripts"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "requirements.lock", "README.md", "Dockerfile", ".dockerignore"):
        shutil.copy(ROOT / name, tmp_path)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath, str(Path(binary("helm")).parent)])
    # pip reads this variable backwards: 0 turns isolation off, so that the build needs no index.
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    options = {"cwd": tmp_path, "env": {"PATH": path, "HOME": str(tmp_path), **offline}, "capture_output": True}
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "Release")):
        subprocess.run(["git", *words], check=True, **options)
    return lambda version: subprocess.run(["scripts/release", version], text=True, **options)


def test_all_three_parts_carry_the_version_and_nothing_untracked(release, tmp_path):
    (tmp_path / "poolctl" / "notes.txt").write_text("not committed")
    done = release("7.8.9")
    assert done.returncode == 0, done.stderr
    dist = tmp_path / "dist"

    with zipfile.ZipFile(dist / "poolctl-7.8.9-py3-none-any.whl") as wheel:
        packaged = {name for name in wheel.namelist() if name.startswith("poolctl/")}
    with tarfile.open(dist / "poolctl-7.8.9-image.tar.gz") as context:
        files = {each.name for each in context if each.isfile()}
        assert tomllib.load(context.extractfile("pyproject.toml"))["project"]["version"] == "7.8.9"
    assert files == {"Dockerfile", "pyproject.toml", "requirements.lock", "README.md", *packaged}
    assert "poolctl/notes.txt" not in files
    manifests = filter(None, yaml.safe_load_all(helm("template", "poolctl", dist / "poolctl-7.8.9.tgz")))
    assert only("Deployment", manifests)["spec"]["template"]["spec"]["containers"][0]["image"] == "poolctl:7.8.9"


def test_a_doubtful_release_is_refused(release, tmp_path):
    for version in ("v1.2.3", "1.2", "1.02.3", "1.2.3\nx"):
        assert "usage" in release(version).stderr
    (tmp_path / "README.md").write_text("changed")
    assert "Commit your changes" in release("1.2.3").stderr
    assert not (tmp_path / "dist").exists()
