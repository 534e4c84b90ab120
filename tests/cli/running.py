"""Running poolctl as a user would."""

import gc
import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

import structlog

from poolctl.cli import main

PROGRAM = (sys.executable, "-c", "from poolctl.cli import main; main()")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def words(self):
        """Its output on one line, so that a test need not know where it wraps."""
        assert self.code == 0, self.err
        return " ".join(self.out.split())


def run(*arguments, stdin="", columns=80):
    """In this process, which is quick. An error that would be a traceback is raised."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    given = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin))
    logging = structlog.get_config()
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch.object(sys, "stdin", given),
        mock.patch.dict(os.environ, COLUMNS=str(columns)),
    ):
        try:
            main([str(each) for each in arguments])
        except SystemExit as end:
            return Result(end.code or 0, out.buffer.getvalue().decode(), err.getvalue())
        finally:
            gc.unfreeze()
            structlog.configure(**logging)
    raise AssertionError("main() returned")


def run_process(*arguments, **options):
    """In a process of its own. The options are those of subprocess.run."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 300, **options}
    done = subprocess.run([*PROGRAM, *map(str, arguments)], **options)
    return Result(done.returncode, done.stdout, done.stderr)


def dump(*objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
