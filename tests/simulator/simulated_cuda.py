"""CUDA streams on CPU torch, in virtual time: work behind a `_sleep` really happens later, so races really show.

It reports to torch's GPU trace as the real thing does. Its caching allocator is on only with that trace, since late
work keeps its tensors alive: `--confirm` can test reused memory only on a GPU. SIMULATED_GPUS is the number of devices.
"""

import contextlib
import heapq
import itertools
import os
import threading
import types

import simulated_allocator as allocator
import torch
from torch.cuda import _gpu_trace as trace
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

COUNT = int(os.environ.get("SIMULATED_GPUS", "1"))
FACTORIES = "zeros ones empty full rand randn randint randperm arange linspace tensor as_tensor eye"
LIKES = "zeros_like ones_like empty_like full_like rand_like randn_like"
world = types.SimpleNamespace(now=0.0, device=0, later=[], order=itertools.count(), drawn=itertools.count(), busy={})
world.is_traced, world.graph = False, None
thread = threading.local()
real_to, real_empty_like = torch.Tensor.to, torch.empty_like
unversioned = getattr(torch._C, "_AutoDispatchBelowADInplaceOrView", contextlib.nullcontext)


def tree_leaves(tree):
    return tree_flatten(tree)[0]


def advance(until):
    world.now = max(world.now, until)
    while world.later and world.later[0][0] <= world.now:
        with torch._C._DisableTorchDispatch(), torch.no_grad(), unversioned():
            heapq.heappop(world.later)[2]()


def index_of(device):
    index = device if isinstance(device, int) or device is None else torch.device(device).index
    return world.device if index is None else index


class Stream:
    device_type = 1
    cuda_stream = property(lambda self: self.stream_id)

    def __new__(cls, device=None, priority=0, stream_id=None, device_index=None, device_type=None):
        self = super().__new__(cls)
        self.device_index = index_of(device if device_index is None else device_index)
        self.device = torch.device("cuda", self.device_index)
        self.stream_id = next(world.drawn) % 32 + 1 if stream_id is None else stream_id
        return self

    def __eq__(self, other):
        return isinstance(other, Stream) and (self.device, self.stream_id) == (other.device, other.stream_id)

    def __hash__(self):
        return self.stream_id

    def __enter__(self):
        self.saved = current_stream(self.device), current_stream()
        make_current(self)
        return self

    def __exit__(self, *error):
        for stream in self.saved:
            make_current(stream)

    def free_at(self):
        return max(world.now, world.busy.get(self, 0.0))

    def wait_event(self, event):
        event.wait(self)

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def query(self):
        return self.free_at() <= world.now

    def synchronize(self):
        trace.StreamSynchronizationCallbacks.fire_callbacks(self.stream_id)
        refuse_in_capture()
        advance(self.free_at())


class Event:
    cuda_event = property(lambda self: self.handle)

    def __init__(self, *args, **kwargs):
        self.time, self.handle = 0.0, 0

    def record(self, stream=None):
        stream = stream or current_stream()
        self.time, self.handle = stream.free_at(), id(self)
        trace.EventRecordCallbacks.fire_callbacks(self.handle, stream.stream_id)

    def wait(self, stream=None):
        stream = stream or current_stream()
        world.busy[stream] = max(stream.free_at(), self.time)
        if self.handle:
            trace.EventWaitCallbacks.fire_callbacks(self.handle, stream.stream_id)

    def query(self):
        return self.time <= world.now

    def synchronize(self):
        trace.EventSynchronizationCallbacks.fire_callbacks(self.handle)
        advance(self.time)

    def elapsed_time(self, other):
        return other.time - self.time


class Graph:
    """Capture runs nothing, and a replay runs on the same memory without keeping it alive."""

    def capture_begin(self):
        self.steps, world.graph = [], self

    def capture_end(self):
        world.graph = None

    def replay(self):
        with torch._C._DisableTorchDispatch(), torch.no_grad(), unversioned():
            for step in self.steps:
                step()

    def add(self, func, args, kwargs):
        result = None if func._schema.is_mutable else func(*args, **kwargs)
        targets = [borrowed(placed(x, True).zero_()) for x in tree_leaves(result) if torch.is_tensor(x)]
        same_args, same_kwargs = tree_map(borrowed, (args, kwargs))

        def step():
            for target, value in zip(targets, tree_leaves(func(*same_args, **same_kwargs)), strict=False):
                target.copy_(value)

        self.steps.append(step)
        return kwargs.get("out", args[0]) if result is None else result


class Capture:
    def __init__(self, graph, stream=None):
        self.graph, self.context = graph, torch.cuda.stream(stream or Stream())

    def __enter__(self):
        synchronize()
        self.context.__enter__()
        self.graph.capture_begin()

    def __exit__(self, *error):
        self.graph.capture_end()
        self.context.__exit__(*error)


def borrowed(value):
    memory = torch.is_tensor(value) and getattr(value.untyped_storage(), "memory", None)
    return allocator.over(memory, value) if memory else value


def refuse_in_capture():
    if world.graph:
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


def synchronize(device=None):
    trace.DeviceSynchronizationCallbacks.fire_callbacks()
    refuse_in_capture()
    advance(max(world.busy.values(), default=0.0))


def current_streams():
    return vars(thread).setdefault("current", {})


def current_stream(device=None):
    return current_streams().get(index_of(device)) or Stream(device, stream_id=0)


def make_current(stream):
    world.device = stream.device_index
    current_streams()[world.device] = stream


def set_device(device):
    world.device = index_of(device)


def sleep(cycles):
    world.busy[current_stream()] = current_stream().free_at() + cycles


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def placed(tensor, gpu):
    if gpu and world.is_traced and not on_gpu(tensor):
        allocator.allocate(tensor, current_stream())
    tensor.untyped_storage().on_gpu = gpu
    return tensor


def pinned(tensor, is_pinned=True):
    tensor.untyped_storage().is_page_locked = is_pinned
    return tensor


def record_stream(tensor, stream):
    torch.ops.aten.record_stream(tensor, torch.Stream(stream.stream_id, stream.device_index, stream.device_type))


class Streams(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
        if func is torch.ops.aten.record_stream.default:
            return allocator.record(args[0], Stream(args[1].device_index, stream_id=args[1].stream_id))
        if func.is_view or torch.Tag.inplace_view in func.tags or not any(map(on_gpu, inputs)):
            return func(*args, **kwargs)
        name = func.__name__.partition(".")[0]
        mixed = any(not on_gpu(x) and x.dim() for x in inputs)
        if mixed and name not in ("copy_", "index", "index_put_") and not name.endswith("_like"):
            raise RuntimeError("Expected all tensors to be on the same device")
        if name in ("_local_scalar_dense", "equal", "nonzero") or (mixed and args[2:] != (True,)):
            current_stream().synchronize()
        if world.graph:
            return world.graph.add(func, args, kwargs)
        when = current_stream().free_at()
        if when > world.now and func._schema.is_mutable:
            heapq.heappush(world.later, (when, next(world.order), lambda: func(*args, **kwargs)))
            return kwargs.get("out", args[0]) if func._schema.returns else None
        result = func(*args, **kwargs)
        old = {x.untyped_storage().data_ptr() for x in inputs}
        fresh = [x for x in tree_leaves(result) if torch.is_tensor(x) and x.untyped_storage().data_ptr() not in old]
        for tensor in fresh:
            placed(tensor, True)
        if when > world.now and fresh and "empty" not in name:
            late = [x for x in tree_leaves(func(*args, **kwargs)) if "rand" in name]
            targets = tree_map(lambda x: x.zero_().detach(), fresh)

            def land():
                values = late or [x for x in tree_leaves(func(*args, **kwargs)) if torch.is_tensor(x)]
                for target, value in zip(targets, values, strict=False):
                    target.copy_(value)

            heapq.heappush(world.later, (when, next(world.order), land))
        return result


def is_cuda(device):
    return isinstance(device, int) or str(device).startswith("cuda")


def factory(name):
    make = getattr(torch, name)

    def simulated(*args, device=None, pin_memory=False, **kwargs):
        result = make(*args, **kwargs)
        if device is None and name in LIKES.split():
            return result
        pinned(placed(result, is_cuda(device)), pin_memory)
        if is_cuda(device) and name in ("tensor", "as_tensor"):
            current_stream().synchronize()
        elif is_cuda(device) and "empty" not in name:
            return result.detach().clone().requires_grad_(result.requires_grad)
        return result

    return simulated


def to(self, *args, device=None, dtype=None, non_blocking=False, **kwargs):
    for argument in args:
        if isinstance(argument, bool):
            non_blocking = argument
        elif isinstance(argument, torch.dtype):
            dtype = argument
        elif argument is not None:
            device = argument.device if torch.is_tensor(argument) else argument
    if device is None or is_cuda(device) == on_gpu(self):
        return real_to(self, dtype or self.dtype)
    with torch._C._DisableTorchDispatch():
        target = placed(real_empty_like(self, dtype=dtype), is_cuda(device))
    return pinned(target, non_blocking and not is_cuda(device)).copy_(self, non_blocking)


def install():
    __import__("torch._dynamo")  # It looks for a GPU as it loads, and must find none.
    for name in f"{FACTORIES} {LIKES}".split():
        setattr(torch, name, factory(name))
    tolist = torch.Tensor.tolist
    tensor = {
        "to": to,
        "cuda": lambda self, device=None, non_blocking=False: to(self, "cuda", non_blocking),
        "cpu": lambda self: to(self, "cpu"),
        "tolist": lambda self: tolist(self.cpu()),
        "pin_memory": lambda self: pinned(self.clone()),
        "is_pinned": lambda self: getattr(self.untyped_storage(), "is_page_locked", False),
        "record_stream": record_stream,
        "get_device": lambda self: 0 if on_gpu(self) else -1,
        "is_cuda": property(on_gpu),
        "device": property(lambda self: torch.device("cuda:0" if on_gpu(self) else "cpu")),
    }
    cuda = {
        "Stream": Stream,
        "Event": Event,
        "CUDAGraph": Graph,
        "graph": Capture,
        "current_stream": current_stream,
        "default_stream": lambda device=None: Stream(device, stream_id=0),
        "set_device": set_device,
        "current_device": lambda: world.device,
        "device_count": lambda: COUNT,
        "synchronize": synchronize,
        "_sleep": sleep,
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "is_current_stream_capturing": lambda: world.graph is not None,
        "memory_snapshot": list,
        "init": lambda: None,
        "manual_seed_all": lambda seed: None,
    }
    native = {
        "_cuda_setStream": lambda **ids: make_current(Stream(**ids)),
        "_cuda_getDevice": lambda: world.device,
        "_cuda_getCurrentRawStream": lambda device: current_stream(device).stream_id,
        "_cuda_memoryStats": allocator.statistics,
        "_activate_gpu_trace": lambda: setattr(world, "is_traced", True),
    }
    for owner, members in ((torch.Tensor, tensor), (torch.cuda, cuda), (torch._C, native)):
        for name, member in members.items():
            setattr(owner, name, member)
    torch.Event = Event
    world.mode = Streams()  # Older torch frees a mode that only its stack refers to.
    world.mode.__enter__()
    threading.Thread._bootstrap_inner = with_simulator(threading.Thread._bootstrap_inner)


def with_simulator(run):
    def run_inside(thread):
        torch._C._push_on_torch_dispatch_stack(world.mode)
        run(thread)
        torch._C._pop_torch_dispatch_stack(None)

    return run_inside
