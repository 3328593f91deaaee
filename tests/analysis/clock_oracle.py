"""Runs a stream program against a stand-in for torch that keeps vector clocks. It shares nothing with the analysis."""

import contextlib
import sys
from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple

PROGRAM = "<program>"


class Touch(NamedTuple):
    stream: int
    tick: int
    writes: bool
    line: int
    life: int
    """How many tensors had the memory before this one."""


class Machine:
    """A clock maps each stream to the number of its launches that are known to have finished."""

    def __init__(self):
        self.races = []
        self.host = Counter()
        self.streams = []
        self.freed = None
        self.current = self.new_stream()

    def new_stream(self):
        self.streams.append(Stream(self, len(self.streams)))
        return self.streams[-1]

    @contextlib.contextmanager
    def running_on(self, stream):
        outer, self.current = self.current, stream
        yield
        self.current = outer

    def snapshot(self, stream):
        """What is over once the stream's work so far is."""
        return stream.clock | self.host

    def record(self, event, stream):
        event.clock = self.snapshot(stream)

    def host_learns(self, clock):
        self.host |= clock

    def synchronize(self):
        for stream in self.streams:
            stream.synchronize()

    def launch(self, reads=(), writes=()):
        stream, frame = self.current, sys._getframe()
        while frame.f_code.co_filename != PROGRAM:
            frame = frame.f_back
        stream.clock |= self.host
        stream.clock[stream.number] += 1
        for tensor, is_write in [*((tensor, False) for tensor in reads), *((tensor, True) for tensor in writes)]:
            touch = Touch(stream.number, stream.clock[stream.number], is_write, frame.f_lineno, tensor.life)
            conflicts = (earlier for earlier in tensor.touches if earlier.writes or is_write)
            self.races += [(earlier, touch) for earlier in conflicts if stream.clock[earlier.stream] < earlier.tick]
            tensor.touches.append(touch)

    def new_tensor(self, *sources):
        tensor = Tensor(self)
        self.launch(sources, [tensor])
        return tensor

    def allocate(self):
        """Takes the memory of the tensor that was just freed; the allocator awaits its recorded streams."""
        tensor, freed, self.freed = Tensor(self), self.freed, None
        if freed and freed.owner is self.current:
            tensor.life = freed.life + 1
            tensor.touches = [touch for touch in freed.touches if touch.stream not in freed.recorded]
        self.launch(writes=[tensor])
        tensor.is_pooled = True
        return tensor


class Stream:
    def __init__(self, machine, number):
        self.machine, self.number, self.clock = machine, number, Counter()

    def wait_stream(self, other):
        self.clock |= self.machine.snapshot(other)

    def wait_event(self, event):
        self.clock |= event.clock

    def record_event(self, event):
        self.machine.record(event, self)

    def synchronize(self):
        self.machine.host_learns(self.clock)


class Event:
    def __init__(self, machine):
        self.machine, self.clock = machine, Counter()

    def record(self, stream=None):
        self.machine.record(self, stream or self.machine.current)

    def wait(self, stream=None):
        (stream or self.machine.current).wait_event(self)

    def synchronize(self):
        self.machine.host_learns(self.clock)


class Tensor:
    def __init__(self, machine):
        self.machine, self.owner, self.touches, self.recorded = machine, machine.current, [], set()
        self.life, self.is_pooled = 0, False

    def __del__(self):
        if self.is_pooled:
            self.machine.freed = SimpleNamespace(**vars(self))

    def record_stream(self, stream):
        self.recorded.add(stream.number)

    def sum(self):
        return self.machine.new_tensor(self)

    def item(self):
        self.machine.launch([self])
        self.machine.current.synchronize()

    def mul_(self, factor):
        self.machine.launch(writes=[self])

    def copy_(self, source):
        self.machine.launch([source], [self])


def races_in(source, machine_type=Machine, flags=()):
    """Every pair of unordered, conflicting accesses, in the order in which the later ones are launched."""
    machine = machine_type()
    cuda = SimpleNamespace(
        Stream=machine.new_stream,
        Event=lambda: Event(machine),
        stream=machine.running_on,
        current_stream=lambda: machine.current,
        synchronize=machine.synchronize,
    )
    torch = SimpleNamespace(cuda=cuda, ones=lambda size, device: machine.allocate())
    scope = {"__builtins__": {"__import__": lambda *_: torch, "range": range}}
    exec(compile(source, PROGRAM, "exec"), scope)
    if "run" in scope:
        scope["run"](*flags)
    return machine.races
