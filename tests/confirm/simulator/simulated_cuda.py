"""CUDA streams on CPU torch, in virtual time: work behind a `_sleep` really happens later, so races really show.

It has no caching allocator, so reused memory can only be tested on a GPU. SIMULATED_GPUS sets the number of devices.
"""

import contextlib
import heapq
import itertools
import os
import types

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

COUNT = int(os.environ.get("SIMULATED_GPUS", "1"))
FACTORIES = "zeros ones empty full rand randn randint randperm arange linspace tensor as_tensor eye"
LIKES = "zeros_like ones_like empty_like full_like rand_like randn_like"
world = types.SimpleNamespace(now=0.0, device=0, later=[], order=itertools.count(), drawn=itertools.count(), busy={})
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
    def __init__(self, device=None, priority=0, handle=None):
        self.device = torch.device("cuda", index_of(device))
        self.cuda_stream = next(world.drawn) % 32 + 1 if handle is None else handle

    def __eq__(self, other):
        return isinstance(other, Stream) and (self.device, self.cuda_stream) == (other.device, other.cuda_stream)

    def __hash__(self):
        return self.cuda_stream

    def __enter__(self):
        self.context = stream(self)
        self.context.__enter__()
        return self

    def __exit__(self, *error):
        self.context.__exit__(*error)

    def free_at(self):
        return max(world.now, world.busy.get(self, 0.0))

    def wait_event(self, event):
        world.busy[self] = max(self.free_at(), event.time)

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def synchronize(self):
        advance(self.free_at())


class Event:
    def __init__(self, *args, **kwargs):
        self.time = 0.0

    def record(self, stream=None):
        self.time = (stream or current_stream()).free_at()

    def wait(self, stream=None):
        (stream or current_stream()).wait_event(self)

    def query(self):
        return self.time <= world.now

    def synchronize(self):
        advance(self.time)

    def elapsed_time(self, other):
        return other.time - self.time


current = [Stream(index, handle=0) for index in range(COUNT)]


def current_stream(device=None):
    return current[index_of(device)]


def set_stream(new):
    if new is not None:
        world.device = new.device.index
        current[world.device] = new


def set_device(device):
    world.device = index_of(device)


@contextlib.contextmanager
def switched(new):
    if new is None:
        yield
        return
    source, destination = current_stream(), current_stream(new.device)
    set_stream(new)
    try:
        yield
    finally:
        set_stream(destination)
        set_stream(source)


def stream(stream):
    return switched(stream)


def sleep(cycles):
    world.busy[current_stream()] = current_stream().free_at() + cycles


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def placed(tensor, gpu):
    tensor.untyped_storage().on_gpu = gpu
    return tensor


class Streams(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
        if func.is_view or torch.Tag.inplace_view in func.tags or not any(map(on_gpu, inputs)):
            return func(*args, **kwargs)
        name = func.__name__.partition(".")[0]
        mixed = any(not on_gpu(x) and x.dim() for x in inputs)
        if mixed and name not in ("copy_", "index", "index_put_") and not name.endswith("_like"):
            raise RuntimeError("Expected all tensors to be on the same device")
        if name in ("_local_scalar_dense", "equal", "nonzero") or (mixed and args[2:] != (True,)):
            current_stream().synchronize()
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
        placed(result, is_cuda(device))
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
    return placed(real_empty_like(self, dtype=dtype), is_cuda(device)).copy_(self, non_blocking)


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
        "pin_memory": lambda self: self.clone(),
        "record_stream": lambda self, stream: None,
        "is_cuda": property(on_gpu),
        "device": property(lambda self: torch.device("cuda:0" if on_gpu(self) else "cpu")),
    }
    cuda = {
        "Stream": Stream,
        "Event": Event,
        "stream": stream,
        "current_stream": current_stream,
        "default_stream": lambda device=None: Stream(device, handle=0),
        "set_stream": set_stream,
        "set_device": set_device,
        "current_device": lambda: world.device,
        "device_count": lambda: COUNT,
        "synchronize": lambda device=None: advance(max(world.busy.values(), default=0.0)),
        "_sleep": sleep,
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "memory_snapshot": list,
        "init": lambda: None,
        "manual_seed_all": lambda seed: None,
    }
    for owner, members in ((torch.Tensor, tensor), (torch.cuda, cuda)):
        for name, member in members.items():
            setattr(owner, name, member)
    torch.Event = Event
    world.mode = Streams()  # Older torch frees a mode that only its stack refers to.
    world.mode.__enter__()
