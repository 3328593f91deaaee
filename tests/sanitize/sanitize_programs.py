"""Small programs, each with a bug and its fix: lines that end in `# bug` or `# fix` are in one form only.

An entry is (code, a text on the line of one end, a text on the line of the other, source). PRELUDE comes first.
"""

PRELUDE = """\
import torch
main, side = torch.cuda.current_stream(), torch.cuda.Stream()
x = torch.ones(8, 8, device="cuda")
host = torch.zeros(8, 8, pin_memory=True)
torch.cuda.synchronize()
"""

ANYWHERE = {
    "missing_fork": ("STL201", "x + 1", "y * 2", """
        for _ in range(5):
            y = x + 1
            side.wait_stream(main)  # fix
            with torch.cuda.stream(side):
                z = y * 2
            torch.cuda.synchronize()
    """),
    "item_waits_for_its_own_stream": ("STL202", "x.sum()", "y.item()", """
        with side:
            y = x.sum()
        side.synchronize()  # fix
        y.item()
    """),
    "overwritten_while_read": ("STL203", "x * 2", "x.zero_()", """
        with side:
            y = x * 2
            done = side.record_event()
        done.wait()  # fix
        x.zero_()
    """),
    "columns": ("STL202", "mul_", "sum", """
        with side:
            x[:, :4].mul_(2)
        x[:, 3:].sum()  # bug
        x[:, 4:].sum()  # fix
    """),
    "rows_by_index": ("STL202", "index_fill_", "index_select", """
        rows, others = torch.tensor([1, 5], device="cuda"), torch.tensor([0, 6], device="cuda")
        others = torch.tensor([0, 5], device="cuda")  # bug
        with side:
            x.index_fill_(0, rows, 2.0)
        x.index_select(0, others)
    """),
    "slice_then_index": ("STL202", "zero_", "x[rows]", """
        rows = torch.tensor([1, 5], device="cuda")
        with side:
            x[5].zero_()  # bug
            x[4].zero_()  # fix
        x[rows]
    """),
    "download_read_early": ("STL204", "copy_", "tolist", """
        host.copy_(x, non_blocking=True)
        done = main.record_event()
        done.wait()  # bug
        while not done.query(): pass  # fix
        host.tolist()
    """),
    "download_read_by_numpy": ("STL204", "copy_", "numpy.array(", """
        import numpy
        rows = list(host.numpy())
        host.copy_(x, non_blocking=True)
        numpy.empty_like(rows[0])
        x.sum().item()  # fix
        assert type(numpy.array(rows)) is numpy.ndarray
    """),
    "download_converted_by_numpy": ("STL204", ".to(", "concatenate", """
        import numpy
        arriving = x.to("cpu", non_blocking=True)
        view = numpy.asarray(arriving)
        main.synchronize()  # fix
        numpy.concatenate([arriving])
    """),
    "upload_overwritten_by_numpy": ("STL205", "copy_", "] = 3", """
        array = host.numpy()
        x[:4].copy_(host[:4], non_blocking=True)
        array[3:] = 3  # bug
        array[4:] = 3  # fix
        torch.cuda.synchronize()
    """),
    "upload_overwritten_by_a_file": ("STL205", "copy_", "synchronize() ", """
        import io
        view = memoryview(host.numpy()).cast("B")
        x.copy_(host, non_blocking=True)
        main.synchronize()  # fix
        io.BytesIO(b"abcd").readinto(view)
        main.synchronize()  # The change shows here.
    """),
    "event_never_recorded": ("STL206", "x + 1", "y * 2", """
        ready = torch.cuda.Event()
        y = x + 1
        ready.record()  # fix
        side.wait_event(ready)
        with side:
            y * 2
    """),
    "fresh_memory_still_in_use": ("STL201", "x + 1", "fill_", """
        x + 1
        out = torch.empty(8, 8, device="cuda")
        side.wait_stream(main)  # fix
        with side:
            out.fill_(2)
    """),
    "freed_while_in_use": ("STL301", "y.sum()", "x * 3", """
        y = x + 1
        side.wait_stream(main)
        with side:
            total = y.sum()
        y.record_stream(side)  # fix
        del y
        z = x * 3
    """),
    "owner_waits_after_the_free": ("STL302", "y.sum()", "x * 3", """
        y = x + 1
        side.wait_stream(main)
        with side:
            total = y.sum()
        y.record_stream(main)
        del y
        main.wait_stream(side)  # fix
        z = x * 3
    """),
    "thread_starts_on_the_default_stream": ("STL202", "x + 1", "y.tolist", """
        import threading
        def read():
            y.tolist()
        with side:
            y = x + 1
            side.synchronize()  # fix
            thread = threading.Thread(target=read)
            thread.start()
            thread.join()
    """),
    "gradient_read_outside_the_block": ("STL202", "backward", "w.grad +", """
        w = x.clone().requires_grad_()
        side.wait_stream(main)
        with side:
            (w * w).sum().backward()
        main.wait_stream(side)  # fix
        w.grad + 1
    """),
    "body_of_a_custom_operator": ("STL202", "target.fill_", "x + 1", """
        @torch.library.custom_op("sanitize_test::prefetch", mutates_args=("target",))
        def prefetch(target: torch.Tensor) -> None:
            with side:
                target.fill_(2)
        prefetch(x)
        main.wait_stream(side)  # fix
        x + 1
    """),
    "view_that_copies_under_inference_mode": ("STL202", "contiguous", "divide", """
        with torch.inference_mode():
            with side:
                y = x.t().contiguous()  # bug
                y = x.contiguous()  # fix
            torch.divide(y, 3)
    """),
    "restores_none": ("STL102", "set_stream(side)", "set_stream(before)", """
        before = torch.cuda.set_stream(side)  # bug
        before = torch.cuda.current_stream()  # fix
        torch.cuda.set_stream(side)  # fix
        x.sum()
        torch.cuda.set_stream(before)
    """),
    "context_never_left": ("STL102", "__enter__", "__enter__", """
        context = torch.cuda.stream(side)
        context.__enter__()
        x.sum()
        context.__exit__(None, None, None)  # fix
    """),
    "context_joined_with_and": ("STL105", "and torch", "and torch", """
        unused = torch.cuda.stream(side)
        del unused
        with torch.cuda.stream(side) and torch.no_grad():  # bug
        with torch.cuda.stream(side), torch.no_grad():  # fix
            x.sum()
    """),
    "yields_inside_the_block": ("STL106", "with torch", "y.sum", """
        def batches():
            with torch.cuda.stream(side):
                y = x + 1
                yield y  # bug
            main.wait_stream(side)
            yield y  # fix
        for y in batches():
            y.sum()
    """),
    "graph_input_rebound": ("STL601", "x * 2", "replay", """
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = x * 2
        x = torch.zeros(8, 8, device="cuda")  # bug
        x.zero_()  # fix
        graph.replay()
    """),
    "graph_output_never_replayed": ("STL602", "x * 2", "y.sum", """
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = x * 2
        graph.replay()  # fix
        y.sum()
    """),
    "graph_output_kept": ("STL602", "x * 2", "stack", """
        graph, kept = torch.cuda.CUDAGraph(), []
        with torch.cuda.graph(graph):
            y = x * 2
        for step in range(3):
            graph.replay()
        for step in range(3):
            x.fill_(step)
            graph.replay()
            kept.append(y)  # bug
            kept.append((y * y).clone())  # fix
        torch.stack(kept)
    """),
    "replay_races": ("STL201", "fill_", "replay", """
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = x * 2
        x.fill_(3)
        side.wait_stream(main)  # fix
        with side:
            graph.replay()
    """),
    "host_waits_during_capture": ("STL603", "item", "item", """
        import contextlib
        graph = torch.cuda.CUDAGraph()
        with contextlib.suppress(RuntimeError), torch.cuda.graph(graph):
            y = x / x.max().item()  # bug
            y = x / x.max()  # fix
        torch.cuda.set_stream(main)
    """),
}  # fmt: skip

GROUP = """
        import torch.distributed as dist
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
"""
GPU_ONLY = {
    "collective_not_awaited": ("STL207", "all_reduce", "x + 1", GROUP + """
        work = dist.all_reduce(x, async_op=True)
        work.wait()  # fix
        x + 1
    """),
    "collective_polled": ("STL207", "all_gather", "out + 1", GROUP + """
        out = torch.empty_like(x)
        work = dist.all_gather_into_tensor(out, x, async_op=True)
        x + 1
        while not work.is_completed(): pass  # fix
        out + 1
    """),
    "barrier_blocks_the_host": ("STL204", "copy_", "tolist", GROUP + """
        host.copy_(x, non_blocking=True)
        dist.barrier()  # fix
        host.tolist()
    """),
    "functional_collective": ("STL207", "all_reduce", "y + 1", GROUP + """
        y = torch.ops._c10d_functional.all_reduce(x, "sum", dist.group.WORLD.group_name)
        torch.ops._c10d_functional.wait_tensor(y)  # fix
        y + 1
    """),
    "autograd_records_streams": ("STL202", "w * w", "loss +", """
        w = x.clone().requires_grad_()
        for _ in range(4):
            hidden = w.sin()
            side.wait_stream(main)
            with side:
                loss = (w * w + hidden).sum()
            loss + 1  # bug
            loss.backward()
            [torch.ones(8, 8, device="cuda") for _ in range(8)]
            main.wait_stream(side)
    """),
    "generic_event_polled": ("STL204", "copy_", "host.sum", """
        done = torch.Event()
        host.copy_(x, non_blocking=True)
        done.record()
        while not done.query(): pass  # fix
        host.sum()
    """),
    "unique_rows_block": ("STL204", "copy_", "host.sum", """
        host.copy_(x, non_blocking=True)
        x.unique(dim=0)  # fix
        host.sum()
    """),
    "download_to_pageable_memory_blocks": ("STL204", "copy_", "host.sum", """
        host = torch.zeros(8, 8)  # fix
        host.copy_(x, non_blocking=True)
        host.sum()
    """),
    "printed": ("STL202", "x + 1", "repr", """
        with side:
            y = x + 1
        side.synchronize()  # fix
        repr(y)
    """),
    "storage_resized": ("STL301", "y.sum()", "x * 3", """
        y = x + 1
        side.wait_stream(main)
        with side:
            total = y.sum()
        y.record_stream(side)  # fix
        y.untyped_storage().resize_(0)
        z = x * 3
    """),
    "fork_inside_a_capture": ("STL201", "x + 1", "y * 2", """
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            origin = torch.cuda.current_stream()
            side.wait_stream(origin)
            y = x + 1
            side.wait_stream(origin)  # fix
            with side:
                z = y * 2
            origin.wait_stream(side)
        graph.replay()
        z.sum()
    """),
    "triton_kernel": ("STL202", "double[", "y.sum", """
        import triton
        import triton.language as tl
        @triton.jit
        def double(source, target, BLOCK: tl.constexpr):
            offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(target + offsets, tl.load(source + offsets) * 2)
        y = torch.empty_like(x)
        with side:
            double[(1,)](x, y, BLOCK=64)
        x.sum()
        main.wait_stream(side)  # fix
        y.sum()
    """),
    "compiled_kernel": ("STL202", "y = compiled", "y.sum", """
        compiled = torch.compile(torch.nn.GELU())
        compiled(x)
        with side:
            y = compiled(x)
        main.wait_stream(side)  # fix
        y.sum()
    """),
    "cupy_function": ("STL403", "x + 1", "cupy.sum", """
        import cupy
        with side:
            y = x + 1
            array = cupy.asarray(y)  # bug
            array = cupy.from_dlpack(y)  # fix
            cupy.sum(array)
    """),
    "cupy_waits": ("STL202", "x + 1", "y * 2", """
        import cupy
        with side:
            y = x + 1
        cupy.cuda.Stream.null.synchronize()  # bug
        cupy.cuda.Stream.null.wait_event(cupy.cuda.ExternalStream(side.cuda_stream).record())  # fix
        y * 2
    """),
    "cupy_waits_for_the_device": ("STL202", "x + 1", "y * 2", """
        import cupy
        with side:
            y = x + 1
        cupy.cuda.Device().synchronize()  # fix
        y * 2
    """),
}  # fmt: skip
