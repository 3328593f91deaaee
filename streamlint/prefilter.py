"""Decides from bytes alone whether code can matter, so that most files are never parsed."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from streamlint.options import AnalysisOptions

_SWITCHES = (
    b"_stream",
    b"Stream(",
    b"stream(",
    b"stream (",
    b"Stream (",
    b".Stream",
    b"setStream",
    b"StreamContext",
    b"stream as ",
    b"Stream as ",
    b"stream:",
    b"stream_c",
)
_STREAM_USERS = (b"torch", b"cuda", b"accelerator", b"wait_stream", b"wait_event", b"record_stream", b"current_stream")
_BACKGROUND_WORK = (b"async_op", b"isend", b"irecv", b"ops._caffe2", b"import _caffe2")
_HOST_MEMORY = (b"cpu", b"pin_memory", b"pinned")


def mentions_streams(data: bytes, options: AnalysisOptions) -> bool:
    """Whether a file may switch streams or start work that nothing waits for."""
    if any(name.rpartition(".")[2].encode() in data for name, _ in options.wrappers):
        return True
    if b"tream" in data and any(word in data for word in _STREAM_USERS) and any(word in data for word in _SWITCHES):
        return True
    if b"non_blocking" in data and any(word in data for word in _HOST_MEMORY):
        return True
    return any(word in data for word in _BACKGROUND_WORK)
