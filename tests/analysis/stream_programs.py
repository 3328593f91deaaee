"""Random stream programs, about half of which race."""

import random
import textwrap
from functools import cache

from clock_oracle import races_in

FLAGS = ("p", "q")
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


def guarded_access(rng, steps):
    """Some stray waits, an attempt to order what the next access needs, and that access."""
    strays = [stray_ordering(rng) for _ in range(rng.randint(0, 2))]
    step = access(rng)
    ends = new_races([*steps, *strays], step)
    return [*strays, *(line for pair in ends for line in attempted_ordering(rng, *pair)), step]


def new_races(steps, step):
    """The (earlier, later) streams of the races that one more step brings."""
    known = len(races_in(as_source(steps)))
    races = races_in(as_source([*steps, step]))[known:]
    return [(STREAMS[a], STREAMS[b]) for a, b in sorted({(first.stream, second.stream) for first, second in races})]


@cache
def program(seed):
    rng, steps = random.Random(seed), []
    for _ in range(rng.randint(3, 9)):
        steps += guarded_access(rng, steps)
    if rng.random() < 0.25:
        start = rng.randrange(len(steps))
        steps[start:] = ["for _ in range(2):\n" + textwrap.indent("\n".join(steps[start:]), "    ")]
    return as_source(steps, in_function=rng.random() < 0.5)


def guarded_free(rng, steps):
    """A tensor's memory is freed and taken again, mostly with its other streams awaited or recorded."""
    frees = [(name, f'del {name}\n{name} = torch.ones(8, device="cuda")') for name in TENSORS]
    tensor, step = rng.choice([free for free in frees if new_races(steps, free[1])] or frees)
    lines = []
    for user, owner in new_races(steps, step):
        recorded = f"{tensor}.record_stream({rng.choice([user, user, owner])})"
        lines += [recorded] if rng.random() < 0.5 else attempted_ordering(rng, user, owner)
    return [*lines, step]


def branched(rng, steps):
    """Some steps depend on a flag, which a later step may test again."""

    def block(header, body):
        return f"{header}:\n" + textwrap.indent("\n".join(body), "    ")

    flag, cut = rng.choice(FLAGS), rng.randrange(len(steps))
    early, late = steps[:cut] or ["pass"], steps[cut:]
    return rng.choice(
        [
            [block(f"if {flag}", steps)],
            [block(f"if {flag}", early), block(f"if {flag}", late)],
            [block(f"if {flag}", early) + "\n" + block("else", early), *late],
            [block(f"if {flag}", early), *late],
        ]
    )


@cache
def steps_with_branches_and_frees(seed):
    rng, steps, taken = random.Random(seed), [], []
    for _ in range(rng.randint(3, 6)):
        group = guarded_free(rng, taken) if taken and rng.random() < 0.3 else guarded_access(rng, taken)
        taken += group
        steps += branched(rng, group) if rng.random() < 0.3 else group
    return steps
