"""One worker process: both ends of its pipe.

This does without `multiprocessing`, whose children cannot be started from flake8's own workers and would import the
caller's main module.
"""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import signal
import sys
import threading
from queue import SimpleQueue
from typing import IO, TYPE_CHECKING
from weakref import WeakSet

from streamlint.runner.tasks import Outcome, Task

if TYPE_CHECKING:
    from subprocess import Popen

# The path is set before any import, so that nothing is ever imported from the linted project's folder.
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; from streamlint.runner.worker import _main; _main()"
_ORPHAN_GRACE_SECONDS = 10
# A long analysis leaves cyclic garbage that the next file's memory would come on top of.
_COLLECT_AFTER_OBJECTS = 300_000
# A forked worker closes its copies of these, or the others would never see their parent go.
_request_pipes: WeakSet[IO[bytes]] = WeakSet()


class Worker:
    def __init__(self) -> None:
        self.has_ended = False
        self._process: Popen[bytes] | None = None
        self._listener: threading.Thread | None = None
        self._inherited_megabytes = 0.0
        if _can_fork():
            self._inherited_megabytes = _resident_megabytes(os.getpid())
            self._pid, self._requests, self._replies = _fork()
        else:
            self._process = _spawn()
            assert self._process.stdin and self._process.stdout
            self._pid, self._requests, self._replies = self._process.pid, self._process.stdin, self._process.stdout
        _request_pipes.add(self._requests)

    def listen(self, replies: SimpleQueue[tuple[Worker, Outcome | None]]) -> None:
        """Forwards each outcome to `replies`, and None when the process has gone."""

        def forward() -> None:
            with self._replies, contextlib.suppress(Exception):  # A dying process can leave any half message.
                while True:
                    replies.put((self, pickle.load(self._replies)))
            self.has_ended = True
            replies.put((self, None))

        self._listener = threading.Thread(target=forward, daemon=True)
        self._listener.start()

    def send(self, tasks: list[Task], seconds_each: float) -> None:
        with contextlib.suppress(OSError):  # The listener reports a dead process.
            pickle.dump((tasks, seconds_each), self._requests)
            self._requests.flush()

    def growth_megabytes(self) -> float:
        return _resident_megabytes(self._pid) - self._inherited_megabytes

    def stop(self) -> str:
        """Ends the process, and says how it ended."""
        if self._process:
            self._process.kill()
            status = self._process.wait()
        else:
            status = 0
            with contextlib.suppress(ProcessLookupError, ChildProcessError):  # The caller may ignore SIGCHLD.
                os.kill(self._pid, signal.SIGKILL)
                status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        _request_pipes.discard(self._requests)
        with contextlib.suppress(OSError):
            self._requests.close()
        if self._listener:
            self._listener.join(1)
        if status < 0:
            return f"ended by signal {-status} ({signal.strsignal(-status)})"
        return f"ended with status {status}"


def _can_fork() -> bool:
    """Forking saves a new interpreter's start, but is only safe on Linux and with no other thread, Python's or not."""
    try:
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def _fork() -> tuple[int, IO[bytes], IO[bytes]]:
    request_reader, request_writer = os.pipe()
    reply_reader, reply_writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            for descriptor in (request_writer, reply_reader, *(pipe.fileno() for pipe in _request_pipes)):
                os.close(descriptor)
            sys.path[:] = _import_path()
            _serve(request_reader, reply_writer)
        finally:
            os._exit(1)
    os.close(request_reader)
    os.close(reply_writer)
    return pid, open(request_writer, "wb"), open(reply_reader, "rb")


def _spawn() -> Popen[bytes]:
    from subprocess import PIPE, Popen

    return Popen([sys.executable, "-c", _BOOTSTRAP, *_import_path()], stdin=PIPE, stdout=PIPE, start_new_session=True)


def _import_path() -> list[str]:
    """The caller's, without the current folder that `python -m` and `python -c` put first."""
    package_home = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    path = sys.path[1:] if sys.path[:1] == [os.getcwd()] else sys.path
    return [*filter(None, path), package_home]


def _main() -> None:
    _serve(os.dup(0), os.dup(1))


def _serve(request_descriptor: int, reply_descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A fork inherits the caller's handler.
    requests: SimpleQueue[tuple[list[Task], float]] = SimpleQueue()
    threading.Thread(target=_read_until_parent_ends, args=(request_descriptor, requests), daemon=True).start()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in {0, 1} - {request_descriptor, reply_descriptor}:
        os.dup2(nowhere, standard)
    # Parsing makes millions of long-lived objects; the default thresholds would rescan them again and again.
    gc.freeze()
    gc.disable()

    from streamlint.runner.checker import Checker

    check = Checker()
    with contextlib.suppress(OSError), open(reply_descriptor, "wb") as replies:
        while True:
            tasks, seconds_each = requests.get()
            for task in tasks:
                _end_after(int(seconds_each) + _ORPHAN_GRACE_SECONDS)
                outcome = check(task)
                if gc.get_count()[0] > _COLLECT_AFTER_OBJECTS:
                    gc.collect(0)
                _end_after(0)
                replies.write(pickle.dumps(outcome))
                replies.flush()
    os._exit(0)


def _read_until_parent_ends(descriptor: int, requests: SimpleQueue[tuple[list[Task], float]]) -> None:
    """However the parent ends, its end of the pipe closes. The worker then goes too, even in the middle of a file."""
    try:
        with open(descriptor, "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _end_after(seconds: int) -> None:
    """The parent enforces the time limit. This ends an orphan that is stuck in native code, where no other thread
    runs. It counts CPU time, so that suspending the command does not use it up."""
    if sys.platform != "win32":
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)


def _resident_megabytes(pid: int) -> float:
    """0 where there is no /proc."""
    try:
        with open(f"/proc/{pid}/statm", "rb") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    except (OSError, IndexError):
        return 0
