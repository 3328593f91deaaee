"""Calls that ignored the current stream in old torch releases."""

from __future__ import annotations

from streamlint.analysis import tensor_ops
from streamlint.analysis.frames import Site
from streamlint.analysis.hazards import Fault, StateHazard
from streamlint.analysis.machine import Machine
from streamlint.analysis.trace import Place
from streamlint.analysis.values import Call, Symbol
from streamlint.models import streams, tensors


def _is_older_than(m: Machine, release: tuple[int, int]) -> bool:
    return m.program.torch_version is not None and m.program.torch_version < release


def _report_on_side_stream(m: Machine, fault: Fault, site: Site) -> None:
    lanes = [lane for _, lane in m.current_lanes() if lane.is_side and not lane.is_guess]
    if lanes and m.block is not None and not m.muted:
        m.state_hazards.append(StateHazard(fault, site, m.turn, other=m.block.site, lane=lanes[0]))


def note_random(m: Machine, name: str, call: Call, result: Symbol | None = None) -> None:
    if name not in tensors.RANDOM or m.has_drawn or not _is_older_than(m, streams.RANDOM_STATE_FIXED_IN):
        return
    operands = [result] if result else [symbol for _, symbol in tensor_ops.operands_in(m, call.args[:1])]
    if any(m.storage_of(operand).place is not Place.HOST for operand in operands):
        m.has_drawn = True
        _report_on_side_stream(m, Fault.FIRST_RANDOM_OP, call.site)


def note_recurrent(m: Machine, site: Site) -> None:
    if _is_older_than(m, streams.RECURRENT_HANDLE_FIXED_IN):
        _report_on_side_stream(m, Fault.RECURRENT_OP, site)
