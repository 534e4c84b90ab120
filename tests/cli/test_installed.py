"""Installed outside the checkout, poolctl has all that it needs."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.cli.running import run

ROOT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir")
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation")


def call(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("GIT_", "PYTHONPATH"))}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "COLUMNS": "80"}
    return subprocess.run(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def wheel(project):
    call(*PIP, "wheel", *OFFLINE, ".", cwd=project)
    return next(project.glob("*.whl"))


def git_url(project):
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "Release")):
        call("git", *words, cwd=project)
    return f"git+{project.as_uri()}"


def files_of(package):
    return {each.relative_to(package) for each in package.rglob("*.*") if each.suffix != ".pyc"}


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_works(source, tmp_path):
    project, home = tmp_path / "project", tmp_path / "venv"
    shutil.copytree(ROOT / "poolctl", project / "poolctl", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, project)
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # This lends the libraries, but not an editable poolctl: .pth files in these folders are not followed.
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    call(*PIP, "--python", home, "install", *OFFLINE, "--ignore-installed", source(project), cwd=tmp_path)
    shutil.rmtree(project)

    assert files_of(packages / "poolctl") == files_of(ROOT / "poolctl")
    arguments = ("plan", "--dry-run", "--demo")
    assert call(home / "bin/poolctl", *arguments, cwd=tmp_path) == run(*arguments).out
