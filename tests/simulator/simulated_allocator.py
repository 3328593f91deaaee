"""A caching allocator for the simulator: a pool for each stream, `record_stream`, and the counts that torch keeps."""

import collections
import types
import weakref

import torch
from torch.cuda import _gpu_trace as trace

pools = collections.defaultdict(list)
recorded = collections.defaultdict(set)
counts = types.SimpleNamespace(freed=0, held=[])


def over(memory, like):
    """A tensor like this one in that memory, with a storage of its own."""
    flat = torch.frombuffer(memory, dtype=like.dtype)
    return flat.as_strided(like.shape, like.stride(), like.storage_offset())


def allocate(tensor, stream):
    """Moves a new tensor into a block of the stream's pool."""
    size = tensor.untyped_storage().nbytes()
    if not size:
        return
    while counts.held:  # Nothing is ever late here, so a recorded stream is done by the next allocation.
        key, memory = counts.held.pop()
        pools[key].append(memory)
    key = stream, -(-size // 512)
    memory = pools[key].pop() if pools[key] else bytearray(key[1] * 512)
    with torch._C._DisableTorchDispatch(), torch.no_grad():
        moved = over(memory, tensor).copy_(tensor)
        tensor.set_(moved.untyped_storage(), moved.storage_offset(), moved.shape, moved.stride())
    storage = tensor.untyped_storage()
    storage.memory = memory
    trace.MemoryAllocationCallbacks.fire_callbacks(storage.data_ptr())
    weakref.finalize(storage, free, storage.data_ptr(), key, memory).atexit = False


def free(address, key, memory):
    trace.MemoryDeallocationCallbacks.fire_callbacks(address)
    counts.freed += 1
    if recorded.pop(address, set()) - {key[0]}:
        counts.held.append((key, memory))
    else:
        pools[key].append(memory)


def record(tensor, stream):
    """As C++ does it, with no operator."""
    recorded[tensor.untyped_storage().data_ptr()].add(stream)


def statistics(device):
    return {
        "allocation": {"all": {"freed": counts.freed, "current": 0}},
        "active": {"all": {"current": len(counts.held)}},
    }
