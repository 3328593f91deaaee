"""On random stream programs, the linter sees a race exactly when vector clocks do."""

import random
import textwrap
from functools import cache

import pytest
from clock_oracle import Machine, races_in

from streamlint import Settings, lint_source
from streamlint.fixing.loop import fix_source

SEEDS = range(150)
STREAMS = ("main", "s1", "s2", "s3")
EVENTS = ("e1", "e2")
TENSORS = ("a", "b", "c")
SETUP = [
    "main = torch.cuda.current_stream()",
    *(f"{name} = torch.cuda.Stream()" for name in STREAMS[1:]),
    *(f"{name} = torch.cuda.Event()" for name in EVENTS),
    *(f'{name} = torch.ones(8, device="cuda")' for name in TENSORS),
]


def on(stream, line):
    return line if stream == "main" else f"with torch.cuda.stream({stream}):\n    {line}"


def access(rng):
    tensor, other = rng.sample(TENSORS, 2)
    forms = [f"total = {tensor}.sum()", f"{tensor}.sum().item()", f"{tensor}.mul_(2)", f"{tensor}.copy_({other})"]
    return on(rng.choice(STREAMS), *rng.choices(forms, weights=[3, 1, 3, 1]))


def record(rng, event, stream):
    return rng.choice([f"{event}.record({stream})", f"{stream}.record_event({event})", on(stream, f"{event}.record()")])


def wait(rng, event, stream):
    return rng.choice([f"{event}.wait({stream})", f"{stream}.wait_event({event})", on(stream, f"{event}.wait()")])


def stray_ordering(rng):
    (stream, other), event = rng.sample(STREAMS, 2), rng.choice(EVENTS)
    forms = [record(rng, event, stream), wait(rng, event, stream), f"{stream}.wait_stream({other})"]
    forms += [f"{stream}.synchronize()", f"{event}.synchronize()", "torch.cuda.synchronize()"]
    return rng.choices(forms, weights=[8, 6, 4, 1, 1, 0.5])[0]


def attempted_ordering(rng, earlier, later):
    """Mostly a way to order the two streams; sometimes a near miss."""
    third = rng.choice([stream for stream in STREAMS if stream not in (earlier, later)])
    event = rng.choice(EVENTS)
    relay = [f"{third}.wait_stream({earlier})", f"{later}.wait_stream({third})"]
    recorded, waited = record(rng, event, earlier), wait(rng, event, later)
    right = [
        [f"{later}.wait_stream({earlier})"],
        [recorded, waited],
        relay,
        [f"{earlier}.synchronize()"],
        [recorded, f"{event}.synchronize()"],
        [relay[0], f"{third}.synchronize()"],
        [recorded, waited, record(rng, event, third)],
    ]
    wrong = [
        [],
        relay[::-1],
        [waited, recorded],
        [recorded, record(rng, event, third), waited],
        [f"{earlier}.wait_stream({later})"],
        [f"{later}.synchronize()"],
    ]
    return rng.choice(right if rng.random() < 0.85 else wrong)


def as_source(steps, in_function=False):
    body = "\n".join([*SETUP, *steps, "torch.cuda.synchronize()"]) + "\n"
    return "import torch\n" + ("def run():\n" + textwrap.indent(body, "    ") if in_function else body)


@cache
def program(seed):
    rng, steps = random.Random(seed), []
    for _ in range(rng.randint(3, 9)):
        steps += [stray_ordering(rng) for _ in range(rng.randint(0, 2))]
        step, known = access(rng), len(races_in(as_source(steps)))
        ends = {(first.stream, second.stream) for first, second in races_in(as_source([*steps, step]))[known:]}
        for earlier, later in sorted(ends):
            steps += attempted_ordering(rng, STREAMS[earlier], STREAMS[later])
        steps.append(step)
    if rng.random() < 0.25:
        start = rng.randrange(len(steps))
        steps[start:] = ["for _ in range(2):\n" + textwrap.indent("\n".join(steps[start:]), "    ")]
    return as_source(steps, in_function=rng.random() < 0.5)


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
