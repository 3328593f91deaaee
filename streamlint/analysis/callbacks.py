"""Code that something else calls: hooks, threads and tasks.

A worker runs when it is started, until it waits on an empty queue, and again each time that queue is fed.
"""

from __future__ import annotations

from dataclasses import dataclass

from streamlint.analysis import calls, suspension
from streamlint.analysis.frames import Site
from streamlint.analysis.machine import Machine
from streamlint.analysis.values import Call, Function, Partial, Sequence, Suspended, Symbol, Value


@dataclass(slots=True, eq=False)
class Callback:
    callee: Value
    site: Site
    tensor: Symbol | None = None
    """For a gradient hook: the tensor that it is registered on."""
    passes_gradient: bool = False
    unpack: Value | None = None
    """For a hook that packs saved tensors: its counterpart."""
    context: Symbol | None = None
    """For the backward of an autograd function: what its forward saved."""
    module: Symbol | None = None
    """For a hook that runs before a module's forward: the module, and the hook that runs after it."""
    after_forward: Value | None = None
    has_run: bool = False
    is_driven: bool = False


def function_in(value: Value) -> Function | None:
    while isinstance(value, Partial):
        value = value.callee
    return value if isinstance(value, Function) else None


def register_given(m: Machine, call: Call) -> None:
    """A function that is handed to code out of view will be called from there."""
    for value in call.everything():
        function = function_in(value)
        is_new = function is not None and all(function_in(known.callee) is not function for known in m.callbacks)
        if function and is_new and function.module is m.program.module and _matters(m, function) and not m.muted:
            m.callbacks.append(Callback(value, call.site))


def _matters(m: Machine, function: Function) -> bool:
    return function.node in m.program.relevant or m.program.may_order(function.module, function.node)


class Worker:
    def __init__(self, m: Machine, target: Value, call: Call, *, is_thread: bool) -> None:
        self.m = m
        self.target = target
        self.call = Call(Site(m.root, call.site.node, None), call.args, call.kwargs, call.spread)
        self.is_thread = is_thread
        self.is_running = False
        self.is_waiting = False
        self.was_fed = False
        self.may_wait = True

    def run(self) -> Value:
        m = self.m
        if self.is_running or m.muted or m.is_over_budget:
            return m.unknown()
        saved = m.frame, m.live, dict(m.state), m.block, m.worker, m.restoring_contexts, m.root.returns, m.root.results
        switch_count = len(m.switches)
        self.is_running = True
        m.frame, m.worker = m.root, self
        if self.is_thread:
            m.state[0], m.block, m.restoring_contexts = m.stream_of(m.default), None, 0
        target = self.target
        if isinstance(target, Suspended):
            started: Value = Suspended(target.function, dict(target.variables), self.call.site)
        else:
            started = calls.invoke(m, target, self.call)
        result = suspension.run_to_end(m, started, self.call.site)
        self.is_running = False
        del m.switches[switch_count:]
        m.frame, m.live, m.state, m.block, m.worker, m.restoring_contexts, m.root.returns, m.root.results = saved
        return result


def spawn(m: Machine, target: Value, call: Call, *, is_thread: bool = True) -> Value:
    worker = Worker(m, target, call, is_thread=is_thread)
    m.workers.append(worker)
    return worker.run()


def block_on(m: Machine, queue: Sequence) -> bool:
    """Whether the running code stops here until the queue is fed."""
    worker = m.worker
    if worker is None or not worker.may_wait:
        return False
    worker.is_waiting = True
    if worker not in queue.readers:
        queue.readers.append(worker)
    return True


def wake_readers(m: Machine, queue: Sequence) -> None:
    # Each reader gets the element, since any of them might.
    entries = queue.entries
    for worker in list(queue.readers):
        queue.entries = entries
        worker.was_fed = True
        worker.run()
