"""Replaces a file so that a reader, or a crash, sees either all of the old content or all of the new."""

from __future__ import annotations

import contextlib
import errno
import os
import stat


def write_atomically(path: str, data: bytes, *, disposable: bool = False) -> None:
    """Keeps the mode, and the owner where allowed. A symlink stays and its target is written.

    A `disposable` file, such as a cache's, replaces whatever has its name, a symlink too, and is not flushed to disk.
    """
    target = path if disposable else os.path.realpath(path)
    try:
        old = None if disposable else os.stat(target)
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "not a regular file", path)
    # A rename would succeed on a read-only file.
    if old and not (old.st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "the file is read-only", path)
    temporary = os.path.join(os.path.dirname(target), f".streamlint-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else 0o666
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            if not disposable:
                file.flush()
                os.fsync(file.fileno())
        if old:
            with contextlib.suppress(AttributeError, OSError):
                os.chown(temporary, old.st_uid, old.st_gid)
            os.chmod(temporary, stat.S_IMODE(old.st_mode))
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
