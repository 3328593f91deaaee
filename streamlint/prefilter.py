"""Decides from bytes alone whether code can matter, so that most files are never parsed."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from streamlint.options import AnalysisOptions

_SWITCHES = (
    rb"def record_stream\b|"
    rb"set_stream\b|setStream|StreamContext\(|\b(?:External)?[sS]tream\s*\(|partial\([\w.]+\.stream\b"
    rb"|\b[sS]tream\s+as\b|=[^=]*\.stream\s*$|\bwith\b[^\n:]*[sS]tream(?!ing|er)|enter_context\([^\n]*tream"
)
_STREAM_CALLS = rb"(?:wait|record|current|default)_stream\b|wait_event|\.[sS]tream\b"
_STREAM_USERS = (b"torch", b"cuda", b"accelerator", b"wait_stream", b"wait_event", b"record_stream", b"current_stream")
_BACKGROUND_WORK = (b"isend", b"irecv", b"ops._caffe2", b"import _caffe2")
_LONG_FILE = 70_000
_HOST_MEMORY = (b"'cpu'", b'"cpu"', b"pin_memory")


def _may_be_set(data: bytes, flag: bytes) -> bool:
    """In a long file, the analysis takes up only a flag that is set outright."""
    return len(data) < _LONG_FILE or any(
        rest[:40].lstrip(b" \t\r\n=").startswith(b"True") for rest in data.split(flag)[1:]
    )


def mentions_streams(data: bytes, options: AnalysisOptions) -> bool:
    """Whether a file may switch streams or start work that nothing waits for."""
    if any(name.rpartition(".")[2].encode() in data for name, _ in options.wrappers):
        return True
    if b"non_blocking" in data and any(word in data for word in _HOST_MEMORY) and _may_be_set(data, b"non_blocking"):
        return True
    if any(word in data for word in _BACKGROUND_WORK) or (b"async_op" in data and _may_be_set(data, b"async_op")):
        return True
    if b"tream" not in data or not any(word in data for word in _STREAM_USERS):
        return False

    import re

    pattern = re.compile(_SWITCHES if len(data) >= _LONG_FILE else _SWITCHES + b"|" + _STREAM_CALLS)
    return any(pattern.search(line) for line in data.split(b"\n") if b"tream" in line or b"wait_event" in line)
