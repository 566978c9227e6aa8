"""Running the commands in this process, as a shell would see them."""

import contextlib
import io
import subprocess
import sys
import time
from typing import NamedTuple

from recio.cli import _im2rec, _rec2idx, _recio


class Result(NamedTuple):
    status: int
    out: str
    err: str


def _runner(main):
    def run(*arguments, status=0):
        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()) as err,
        ):
            try:
                code = main([str(argument) for argument in arguments])
            except SystemExit as stop:  # argparse's
                code = stop.code
        result = Result(code, out.getvalue(), err.getvalue())
        assert result.status == status, result
        return result

    return run


im2rec, rec2idx, recio = (_runner(module.main) for module in (_im2rec, _rec2idx, _recio))


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def stop_midway(arguments, partial, signal):
    """Run Python, and send it `signal` once the file `partial` holds something. Returns the exit status."""
    with subprocess.Popen([sys.executable, *arguments]) as process:
        while process.poll() is None and not (partial.exists() and partial.stat().st_size):
            time.sleep(0.002)
        process.send_signal(signal)
    return process.returncode
