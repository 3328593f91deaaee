"""On random stream programs, the linter sees a race exactly when vector clocks do."""

from functools import cache

import pytest
from clock_oracle import Machine, races_in
from stream_programs import program

from streamlint import Settings, lint_source
from streamlint.fixing.loop import fix_source

SEEDS = range(150)


@cache
def reported(source):
    return lint_source(source, "generated.py", Settings(isolated=True))


def disagreement(source, machine_type=Machine):
    real = [(first.line, second.line) for first, second in races_in(source, machine_type)]
    findings = reported(source)
    if strays := [finding for finding in findings if not finding.code.startswith("STL2")]:
        return f"not a race: {strays[0].code} {strays[0].message}"
    claimed = {(finding.evidence.first.span.line, finding.evidence.second.span.line) for finding in findings}
    if claimed - set(real):
        return f"ordered, yet reported: lines {sorted(claimed - set(real))}"
    if real and real[0][1] not in {second for _, second in claimed}:
        return f"the first race is missed: lines {real[0]}"
    return None


@pytest.mark.parametrize("seed", SEEDS)
def test_every_report_is_a_race_and_the_first_race_is_reported(seed):
    assert disagreement(program(seed)) is None, program(seed)


def test_both_outcomes_are_common():
    racy = sum(bool(races_in(program(seed))) for seed in SEEDS)
    assert 0.3 < racy / len(SEEDS) < 0.7


class WaitsAreNotTransitive(Machine):
    def snapshot(self, stream):
        return type(stream.clock)({stream.number: stream.clock[stream.number]})


class EventsKeepEveryRecording(Machine):
    def record(self, event, stream):
        event.clock = event.clock | self.snapshot(stream)


class TheHostOrdersNothing(Machine):
    def host_learns(self, clock):
        pass


@pytest.mark.parametrize("machine_type", [WaitsAreNotTransitive, EventsKeepEveryRecording, TheHostOrdersNothing])
def test_the_programs_tell_a_wrong_ordering_from_the_right_one(machine_type):
    agreed = [program(seed) for seed in SEEDS if disagreement(program(seed)) is None]
    assert any(disagreement(source, machine_type) for source in agreed)


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_the_fixes_leave_no_race_and_block_the_host_no_more(seed):
    source = program(seed)
    result = fix_source("generated.py", source.encode(), lambda data: reported(data.decode()), unsafe=True)
    fixed = result.data.decode()
    assert races_in(fixed) == [], fixed
    assert fixed.count("synchronize") == source.count("synchronize")
