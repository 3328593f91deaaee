"""Calls that ignored the current stream in old torch releases."""

from __future__ import annotations

from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.hazards import Fault, StateHazard
from streamlint.analysis.domain.trace import Place
from streamlint.analysis.domain.values import Call, Symbol
from streamlint.analysis.state import contents
from streamlint.analysis.state.machine import Machine
from streamlint.models import device_api
from streamlint.models.operators import operator


def _is_older_than(m: Machine, release: tuple[int, int]) -> bool:
    return m.program.torch_version is not None and m.program.torch_version < release


def _report_on_side_stream(m: Machine, fault: Fault, site: Site) -> None:
    streams = [stream for _, stream in m.current_streams() if stream.is_side and not stream.is_guess]
    if streams and m.streams.block is not None and not m.muted:
        m.state_hazards.append(StateHazard(fault, site, m.entry_call, other=m.streams.block.site, stream=streams[0]))


def note_random(m: Machine, name: str, call: Call, result: Symbol | None = None) -> None:
    if not may_draw_wrongly(m):
        return
    if (row := operator(name)) is None or not row.is_random:
        return
    operands = [result] if result else [symbol for _, symbol in contents.leaves(m, call.args[:1])]
    if any(m.storage_of(operand).place is not Place.HOST for operand in operands):
        m.streams.has_drawn = True
        _report_on_side_stream(m, Fault.FIRST_RANDOM_OP, call.site)


def note_recurrent(m: Machine, site: Site) -> None:
    if _is_older_than(m, device_api.RECURRENT_HANDLE_FIXED_IN):
        _report_on_side_stream(m, Fault.RECURRENT_OP, site)


def may_draw_wrongly(m: Machine) -> bool:
    return not m.streams.has_drawn and _is_older_than(m, device_api.RANDOM_STATE_FIXED_IN)
