"""The clocks against the independent oracle, and the byte ranges against brute force. None of this needs torch."""

import itertools
import random
import sys
from pathlib import Path

import pytest

from streamlint.sanitize.child.model import memory as memory_module
from streamlint.sanitize.child.model.clocks import Launch, Timeline, host_waits
from streamlint.sanitize.child.model.kernel_source import effects
from streamlint.sanitize.child.model.memory import Block, Memory
from streamlint.sanitize.child.model.regions import ACCUMULATE, READ, SOMEWHERE, WRITE, layout, overlap

sys.path.append(str(Path(__file__).parents[1] / "analysis"))
import clock_oracle  # noqa: E402

SEEDS = range(300)


def random_program(seed):
    rng, streams = random.Random(seed), ["main", "s1", "s2"]
    lines = ["import torch", "main, s1, s2 = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()"]
    lines += ["e1, e2 = torch.cuda.Event(), torch.cuda.Event()"]
    lines += [*(f"{name} = torch.ones(1, device='cuda')" for name in "ab"), "torch.cuda.synchronize()"]
    for _ in range(rng.randint(4, 30)):
        one, other = rng.sample(streams, 2)
        event, (tensor, source) = rng.choice(["e1", "e2"]), rng.sample("ab", 2)
        accesses = [f"{tensor}.sum()", f"{tensor}.item()", f"{tensor}.mul_(2)", f"{tensor}.copy_({source})"]
        waits = [f"{one}.wait_stream({other})", f"{event}.record({one})", f"{one}.wait_event({event})"]
        syncs = [f"{one}.synchronize()", f"{event}.synchronize()"]
        access = f"with torch.cuda.stream({one}): {rng.choice(accesses)}"
        lines.append(rng.choice([access, access, *waits, *waits, *syncs]))
    return "\n".join(lines) + "\n"


class ModelStream:
    """The oracle's interface, answered by the sanitizer's model."""

    def __init__(self, machine, number):
        self.machine, self.model = machine, machine.timeline.stream(0, number)

    def wait_stream(self, other):
        self.machine.timeline.record(0, other.model)
        self.machine.timeline.wait(0, self.model)

    def wait_event(self, event):
        self.machine.timeline.wait(id(event), self.model)

    def synchronize(self):
        host_waits(self.model.snapshot())


class ModelMachine(clock_oracle.Machine):
    def __init__(self):
        self.timeline, self.blocks, self.events = Timeline(), {}, {}
        self.memory = Memory(lambda fault: self.races.append((fault.first.stack, fault.second.stack)))
        super().__init__()

    def new_stream(self):
        self.streams.append(ModelStream(self, len(self.streams)))
        return self.streams[-1]

    def record(self, event, stream):
        event.clock = id(event)
        self.timeline.record(id(event), stream.model)

    def host_learns(self, event):
        host_waits(self.timeline.awaited_by(event) if event else {})

    def synchronize(self):
        host_waits(self.timeline.everything_on(0))

    def launch(self, reads=(), writes=()):
        frame = sys._getframe()
        while frame.f_code.co_filename != clock_oracle.PROGRAM:
            frame = frame.f_back
        launch = Launch(self.current.model, frame.f_lineno, "")
        for tensor, mode in [*((tensor, READ) for tensor in reads), *((tensor, WRITE) for tensor in writes)]:
            self.memory.touch(launch, self.blocks.setdefault(tensor, Block(None)), (0, 4, mode, None, None))


@pytest.mark.parametrize("first_seed", SEEDS[::50])
def test_every_report_is_a_race_and_every_racing_access_is_reported(first_seed):
    for source in map(random_program, range(first_seed, first_seed + 50)):
        real = {(first.line, second.line) for first, second in clock_oracle.races_in(source)}
        reported = set(clock_oracle.races_in(source, ModelMachine))
        assert reported <= real, source
        assert {second for _, second in reported} == {second for _, second in real}, source


def test_both_outcomes_are_common():
    racy = sum(bool(clock_oracle.races_in(random_program(seed))) for seed in SEEDS)
    assert 0.25 < racy / len(SEEDS) < 0.75


def random_view(rng):
    rank, item_size = rng.randint(0, 3), rng.choice([1, 2, 4])
    shape, strides = ([rng.choice(options) for _ in range(rank)] for options in (range(5), [0, 1, 2, 3, 8, 8, 24]))
    start = rng.randrange(24) * item_size
    items = (sum(map(int.__mul__, index, strides)) for index in itertools.product(*map(range, shape)))
    size, grid = layout(tuple(shape), tuple(strides), item_size)
    covered = {start + item * item_size + byte for item in items for byte in range(item_size)}
    return (start, start + size, WRITE, grid, None), covered


def test_strided_views_overlap_exactly_when_they_share_a_byte():
    rng = random.Random(0)
    for _ in range(5000):
        (one, mine), (other, theirs) = random_view(rng), random_view(rng)
        assert overlap(one, other) == bool(mine & theirs), (one, other)


def test_halves_of_a_tall_matrix_are_told_apart():
    size, grid = layout((10**6, 32), (64, 1), 4)
    left, right, shifted = ((start, start + size, WRITE, grid, None) for start in (0, 128, 124))
    assert overlap(left, right) is False and overlap(left, shifted) is True


def test_an_unknown_part_is_certain_only_against_the_whole():
    part = (0, 64, WRITE, None, SOMEWHERE)
    others = [(0, 64, READ, None, None), (0, 8, READ, None, None), part, (64, 72, READ, None, None)]
    assert [overlap(part, other) for other in others] == [True, None, None, False]


def test_what_is_remembered_stays_bounded_though_the_host_never_waits():
    timeline, memory = Timeline(), Memory(lambda fault: pytest.fail(str(fault)))
    owner = timeline.stream(0, 0)
    cache = Block(owner)
    for step in range(5000):
        memory.touch(Launch(owner, [], ""), cache, (step, step + 1, WRITE, None, None))
        memory.blocks[8192] = Block(owner)
        memory.touch(Launch(owner, [], ""), memory.blocks[8192], (8192, 8200, WRITE, None, None))
        memory.free(8192, list)
    assert not memory.blocks and len(owner.tenants) < 2000
    assert len(cache.uses[owner]) <= memory_module.MOST_USES and (4999, 5000, WRITE, None, None) in cache.uses[owner]


@pytest.mark.parametrize("first_mode", [READ, WRITE])
def test_accesses_left_unfiled_are_compared_in_their_order(first_mode):
    faults = []
    timeline, memory = Timeline(), Memory(faults.append)
    owner, side = timeline.stream(0, 0), timeline.stream(0, 1)
    block = Block(owner, 512)
    awaited = Launch(owner, "awaited", "")
    side.wait(owner.snapshot())
    late = Launch(owner, "late", "")
    block.size, (block.read, block.written) = 8, (awaited, late) if first_mode == READ else (late, awaited)
    memory.touch(Launch(side, "beyond", ""), block, (520, 528, WRITE, None, None))
    memory.touch(Launch(side, "within", ""), block, (516, 520, WRITE, None, None))
    found = [(fault.first.stack, fault.first.writes, fault.second.stack) for fault in faults]
    assert found == [("late", first_mode == READ, "within")]


KERNEL = """
def kernel(source, target, counts, rows, table, shifted, unused, offset, stride, BLOCK):
    positions = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    pointers = target + positions * stride
    value = tl.load(source + positions)
    for step in range(4):
        put(pointers + step * stride, value)
    tl.atomic_add(counts + positions, 1)
    tl.store(table + tl.load(rows + positions) * stride, value)
    tl.store(shifted + offset + positions, value)
"""


def test_a_triton_kernel_is_read_for_what_it_does_with_each_pointer():
    pointers = {"source", "target", "counts", "rows", "table", "shifted", "unused"}
    assert effects(KERNEL, pointers, {"put": "def put(where, what):\n    tl.store(where, what)"}.get) == {
        "source": (READ, False),
        "target": (WRITE, False),
        "counts": (ACCUMULATE, False),
        "rows": (READ, False),
        "table": (WRITE, True),
        "shifted": (WRITE, True),
    }
