"""Runs a function in a forked child, under a time limit, and leaves no process behind."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import pickle
import select
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn, TypeVar, cast

from .job import CannotRun

Result = TypeVar("Result")
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
HEARTBEAT_SECONDS = 2.0


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


_wills: list[Path] = []


@contextlib.contextmanager
def if_gpu_fault_kills(result: object) -> Iterator[None]:
    """In a child: what to answer if it dies in here of a CUDA error, which torch's destructors turn into an abort."""
    for will in _wills:
        will.write_bytes(pickle.dumps(result))
    yield
    for will in _wills:
        will.unlink()


class Launcher:
    def __init__(self, scratch: str, requests: int, replies: int) -> None:
        self.scratch, self._requests, self._replies = scratch, requests, replies
        _prctl(PR_SET_CHILD_SUBREAPER, 1)  # Orphans come to this process, even from a session of their own.

    def run(self, work: Callable[[], Result], seconds: float) -> Result:
        """Calls `work` in a child whose working directory is a fresh scratch folder."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        ended, running = os.pipe()
        child = os.fork()
        if child == 0:
            self._be_child(work, folder, running)
        os.close(running)
        try:
            status = self._wait(child, ended, seconds)
            if (folder / "result").exists():
                result: Result = pickle.loads((folder / "result").read_bytes())
                if isinstance(result, CannotRun):
                    raise result
                return result
            if status is None:
                raise CannotRun(f"The time limit of {seconds:g} s passed.")
            log = (folder / "log").read_bytes()[-50_000:].decode(errors="replace")
            if "CUDA error" in log and (folder / "will").exists():
                return cast(Result, pickle.loads((folder / "will").read_bytes()))
            raise CannotRun(_describe_death(status, log))
        finally:
            os.close(ended)
            _kill_descendants(child)
            shutil.rmtree(folder, ignore_errors=True)

    def _be_child(self, work: Callable[[], object], folder: Path, running: int) -> NoReturn:
        try:
            os.setsid()
            _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            os.close(self._requests)
            os.close(self._replies)
            log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            os.dup2(log, 1)
            os.dup2(log, 2)
            (folder / "work").mkdir()
            os.chdir(folder / "work")
            me = os.getpid()
            _wills.append(folder / "will")
            try:
                result = work()
            except CannotRun as reason:
                result = reason
            if os.getpid() == me:
                (folder / "partial").write_bytes(pickle.dumps(result))
                (folder / "partial").rename(folder / "result")
                os.write(running, b".")
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
        finally:
            os._exit(1)

    def _wait(self, child: int, ended: int, seconds: float) -> int | None:
        """The child's wait status; None if it has answered and still lives, or has run out of time."""
        deadline, beat = time.monotonic() + seconds, time.monotonic()
        watched = [ended, self._requests]
        while time.monotonic() < deadline:
            ready = select.select(watched, [], [], 0.05)[0]
            if self._requests in ready:
                raise SystemExit  # The linter sends nothing while it waits, so it has gone.
            if ended in ready:
                if os.read(ended, 1):
                    return None
                watched.remove(ended)
            finished, status = os.waitpid(child, os.WNOHANG)
            if finished:
                return status
            if time.monotonic() - beat > HEARTBEAT_SECONDS:
                beat = time.monotonic()
                os.write(self._replies, b"\n")
        return None


def _describe_death(status: int, log: str) -> str:
    code = os.waitstatus_to_exitcode(status)
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    lines = [line.strip() for line in log.splitlines() if line.strip() and not line.startswith("frame #")]
    lines = [line for line in lines if "error:" in line.lower()] or lines
    return f"The process {how}" + (f": {lines[-1][:200].rstrip('.')}." if lines else ".")


def _kill_descendants(child: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    doomed = [child]
    while doomed:
        for pid in doomed:
            with contextlib.suppress(OSError):
                if os.waitpid(pid, os.WNOHANG)[0] == 0:  # Raises unless it is still a child of this process.
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
        doomed = _children()


def _children() -> list[int]:
    found = []
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError, IndexError):
            if int(Path(path).read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(path.split("/")[2]))
    return found
