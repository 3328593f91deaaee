"""Small buggy programs: the rule, the entry point, the two ends, and the source (see `confirm_support.write`)."""

SIMULATED = {
    "script": (
        ("STL201", "<module>", 'torch.full((4,), 3.0, device="cuda")', "data.pow(2)"),
        """
        import urllib.request
        import torch
        urllib.request.urlretrieve("unrelated")
        side = torch.cuda.Stream()
        größe = 4; data = torch.full((4,), 3.0, device="cuda")
        side.wait_stream(torch.cuda.current_stream())  # fix
        with torch.cuda.stream(side):
            squares = data.pow(2)
        raise RuntimeError("the training run must not start")
        """,
    ),
    "own_driver": (
        ("STL202", "main", "x.sum()", "total.item()"),
        """
        import torch as th
        def measure(x, side):
            side.wait_stream(th.cuda.current_stream())
            with th.cuda.stream(side):
                total = x.sum()
            side.synchronize()  # fix
            return total.item()
        def main():
            print(measure(th.ones(5, device="cuda"), th.cuda.Stream()))
        """,
    ),
    "left_to_the_caller": (
        ("STL202", "Updater", "self.weight.add_(1)", "caller:self.steps += 1"),
        """
        import torch
        class Updater:
            def __init__(self, weight):
                self.weight, self.side, self.steps = weight, torch.cuda.Stream(), 0
            def step(self):
                self.side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.side):
                    self.weight.add_(1)
                torch.cuda.current_stream().wait_stream(self.side)  # fix
                self.steps += 1
        def main():
            weight = torch.ones(4, device="cuda")
            Updater(weight).step()
            return weight * 2
        """,
    ),
    "caller_downloads": (
        ("STL202", "main", "x.sum()", "total.item()"),
        """
        import os
        import urllib.request
        import torch
        def measure(x, side):
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                total = x.sum()
            side.synchronize()  # fix
            return total.item()
        def main():
            os._exit(9)
            measure(torch.load(urllib.request.urlopen("unrelated")), torch.cuda.Stream())
        """,
    ),
    "late_parameter": (
        ("STL201", "project", "batch", 'layer(batch["pixels"])'),
        """
        import torch
        def project(batch, layer, lane):
            lane.wait_stream(torch.cuda.current_stream())  # fix
            with torch.cuda.stream(lane):
                out = layer(batch["pixels"])
            torch.cuda.current_stream().wait_stream(lane)
            return out
        """,
    ),
    "returned_result": (
        ("STL202", "Scaler", "x * self.gain", "return scaled"),
        """
        import torch
        class Scaler(torch.nn.Module):
            def __init__(self, config):
                super().__init__()
                self.register_buffer("gain", torch.linspace(1, 2, config.width))
                self.side = torch.cuda.Stream()
            def forward(self, x):
                self.side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.side):
                    scaled = x * self.gain
                torch.cuda.current_stream().wait_stream(self.side)  # fix
                return scaled
        """,
    ),
    "returned_expression": (
        ("STL202", "scale", "x * 3", "x * 3"),
        """
        import torch
        def scale(x, side):
            side.wait_stream(torch.cuda.current_stream())
            try:
                with torch.cuda.stream(side):
                    return x * 3
            finally:
                torch.cuda.current_stream().wait_stream(side)  # fix
                pass
        """,
    ),
    "calls_in_the_right_order": (
        ("STL201", "Mailbox", "source", "target.copy_(self.outgoing.pop(key))"),
        """
        import shutil
        import torch
        class Mailbox:
            def __init__(self):
                self.outgoing, self.incoming, self.lane = {}, {}, torch.cuda.Stream()
            def legacy_send(self):
                raise NotImplementedError
            def wipe(self):
                shutil.os._exit(9)
            def send(self, key: int, source: torch.Tensor, remote: bool = True):
                if not remote:
                    self.outgoing[key] = source
            def receive(self, key: int, target: torch.Tensor):
                self.incoming[key] = target
            def deliver(self):
                self.lane.wait_stream(torch.cuda.current_stream())  # fix
                with torch.cuda.stream(self.lane):
                    while self.outgoing:
                        key, target = self.incoming.popitem()
                        target.copy_(self.outgoing.pop(key))
                torch.cuda.current_stream().wait_stream(self.lane)
        """,
    ),
    "overwritten": (
        ("STL203", "shift", "x.clone()", "x.add_(1)"),
        """
        import torch
        def shift(x):
            side, here = torch.cuda.Stream(), torch.cuda.current_stream()
            side.wait_stream(here)
            with torch.cuda.stream(side):
                old = x.clone()
            here.wait_stream(side)  # fix
            x.add_(1)
            here.wait_stream(side)
            return old
        """,
    ),
    "host_read": (
        ("STL204", "Meter", "self.host.copy_(values, non_blocking=True)", "host:self.host.tolist()"),
        """
        import torch
        class Meter:
            def __init__(self, size):
                self.host = torch.zeros(size).pin_memory()
            def read(self, values):
                self.host.copy_(values, non_blocking=True)
                torch.cuda.current_stream().synchronize()  # fix
                return self.host.tolist()
        """,
    ),
    "both_on_one_line": (
        ("STL204", "fetch", 'x.to("cpu", non_blocking=True)', 'host:x.to("cpu", non_blocking=True).tolist()'),
        """
        import torch
        def fetch(x):
            x = x.to('cpu')  # fix
            return x.to("cpu", non_blocking=True).tolist()
        """,
    ),
    "host_write": (
        ("STL205", "main", "staging.cuda(non_blocking=True)", "host:staging[0] = step"),
        """
        import time
        import torch
        def main():
            staging, sent = torch.zeros(2).pin_memory(), []
            for step in range(3):
                torch.cuda.synchronize()  # fix
                staging[0] = step
                sent.append(staging.cuda(non_blocking=True))
            return sent, time.perf_counter() % 1e-3
        """,
    ),
    "raising_exit": (
        ("STL102", "double", "torch.cuda.set_stream(side)"),
        """
        import torch
        def double(x, side):
            before = torch.cuda.current_stream()
            torch.cuda.set_stream(side)
            try:
                x.mul_(2)
            finally:
                torch.cuda.set_stream(before)  # fix
                pass
            torch.cuda.set_stream(before)
        """,
    ),
    "restores_the_default": (
        ("STL102", "Lane", "torch.cuda.set_stream(self.stream)"),
        """
        import torch
        class Lane:
            def __enter__(self):
                self.stream, self.back = torch.cuda.Stream(), torch.cuda.default_stream()
                self.back = torch.cuda.current_stream()  # fix
                torch.cuda.set_stream(self.stream)
                self.scratch = torch.ones(2, device="cuda")
            def __exit__(self, *error):
                torch.cuda.set_stream(self.back)
        """,
    ),
    "never_entered": (
        ("STL105", "double", "torch.cuda.stream(side)"),
        """
        import torch
        def double(x, side):
            torch.cuda.stream(side)  # bug
            x.mul_(2)  # bug
            with torch.cuda.stream(side):  # fix
                x.mul_(2)  # fix
        """,
    ),
    "yields_inside": (
        ("STL106", "uploads", "torch.cuda.stream(side)"),
        """
        import torch
        def uploads(batches, side):
            for batch in batches:
                with torch.cuda.stream(side):
                    batch = batch.cuda()
                    yield batch  # bug
                yield batch  # fix
        """,
    ),
}

GPU_ONLY = {
    "freed_early": (
        ("STL301", "summarise", "scratch.sum(0)", "return total"),
        """
        import torch
        def summarise(x, side):
            scratch = x * 2
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                total = scratch.sum(0)
            scratch.record_stream(side)  # fix
            return total
        """,
    ),
    "waits_back_instead_of_recording": (
        ("STL301", "main", "batch.sum(0)", "del batch"),
        """
        import torch
        def main():
            side, here, sums = torch.cuda.Stream(), torch.cuda.current_stream(), []
            for step in range(3):
                side.wait_stream(here)  # fix
                with torch.cuda.stream(side):
                    batch = torch.full((8, 8), step + 1.0, device="cuda")
                here.wait_stream(side)
                sums.append(batch.sum(0))
                del batch
            return sums
        """,
    ),
    "wild_index": (
        ("STL201", "main", "rows.zero_()", "table.index_select(0, rows)"),
        """
        import torch
        def main():
            side, table = torch.cuda.Stream(), torch.rand(4, device="cuda")
            rows = torch.full((2,), 1000, device="cuda")
            torch.cuda.synchronize()
            rows.zero_()
            side.wait_stream(torch.cuda.current_stream())  # fix
            with torch.cuda.stream(side):
                return table.index_select(0, rows), table, rows
        """,
    ),
    "fresh_buffer": (
        ("STL201", "fill", 'torch.empty(size, device="cuda")', "buffer.fill_(7)"),
        """
        import torch
        def fill(size, side):
            buffer = torch.empty(size, device="cuda")
            side.wait_stream(torch.cuda.current_stream())  # fix
            with torch.cuda.stream(side):
                buffer.fill_(7)
            torch.cuda.current_stream().wait_stream(side)
            return buffer
        """,
    ),
    "worker_thread": (
        ("STL202", "main", "x * 3", "tripled.tolist()"),
        """
        import threading
        import torch
        def main():
            out, side = [], torch.cuda.Stream()
            with torch.cuda.stream(side):
                x = torch.ones(4, device="cuda")
                tripled = x * 3
            side.synchronize()  # fix
            worker = threading.Thread(target=lambda: out.append(tripled.tolist()))
            worker.start()
            worker.join()
            return out
        """,
    ),
    "fork_never_joined": (
        ("STL208", "capture", "side.wait_stream(torch.cuda.current_stream())"),
        """
        import torch
        def capture(graph, counter, side):
            with torch.cuda.graph(graph):
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    counter.add_(1)
                torch.cuda.current_stream().wait_stream(side)  # fix
        """,
    ),
    "graph_replay": (
        ("STL202", "main", "graph.replay()", "out.clone()"),
        """
        import torch
        def main():
            x, graph, side = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
            with torch.cuda.graph(graph):
                out = x + 1
            out.zero_()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                graph.replay()
            torch.cuda.current_stream().wait_stream(side)  # fix
            return out.clone(), x, graph
        """,
    ),
}
