"""Pairs of programs that differ in one fact, which decides whether a fault is reported."""

import textwrap

import pytest

from streamlint import Settings, lint_source

# Each has a template, the filler with which it is correct or unverified, the one with which it is faulty, and the code.
PAIRS = {
    "a placeholder with no elements owns no memory": (
        """
        def grow(x: torch.Tensor, side):
            rows = torch.empty((4, {}), device="cuda")
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                rows = torch.cat([rows, x], dim=1)
            spare = torch.ones(4, device="cuda")
            side.synchronize()
            return rows, spare
        """,
        "0",
        "2",
        "STL301",
    ),
    "a stream is passed on through *args and **kwargs": (
        """
        class Batch:
            def __init__(self, images: torch.Tensor, mask: torch.Tensor):
                self.images = images
                self.mask = mask

            def record_stream(self, *args, **kwargs):
                self.images.record_stream(*args, **kwargs)
                {}
        """,
        "self.mask.record_stream(*args, **kwargs)",
        "pass",
        "STL301",
    ),
    "memory that was freed and allocated again has no earlier writer": (
        """
        def stage(source: torch.Tensor):
            shard, side = torch.zeros(8, device="cuda"), torch.cuda.Stream()
            {}
            with torch.cuda.stream(side):
                shard.untyped_storage().resize_(32)
                shard.fill_(1)
            side.synchronize()
        """,
        "shard.untyped_storage().resize_(0)",
        "pass",
        "STL201",
    ),
    "a copy that names its flag may be a blocking transfer": (
        """
        def fetch(target: torch.Tensor, source: torch.Tensor):
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                target.copy_(source{})
            return target + 1
        """,
        ", non_blocking=False",
        "",
        "STL202",
    ),
    "a flag and its negation exclude each other, in a loop too": (
        """
        def offload(states: list, pins: bool):
            for state in states:
                for key, value in state.items():
                    if isinstance(value, torch.Tensor):
                        is_async = {}pins
                        copy = (value.cuda() * 2).to("cpu", non_blocking=is_async)
                        if pins:
                            state[key] = copy.clone()
            torch.cuda.synchronize()
        """,
        "not ",
        "",
        "STL204",
    ),
    "a caller shows that what is moved to the host is there already": (
        """
        def _longest(lengths):
            return (lengths + 1).to("cpu", non_blocking=True)[0].item()

        def main():
            return _longest(torch.ones(4{}))
        """,
        "",
        ', device="cuda"',
        "STL204",
    ),
    "a parameter's default does not show that there is a download": (
        """
        def distance(a, b, device="cpu"):
            a = {}.to(device, non_blocking=True)
            return (a - b).abs().max().item()
        """,
        "a",
        "a.cuda()",
        "STL204",
    ),
    "an overridden method of the base class is no caller": (
        """
        class Plain:
            def step(self, x: torch.Tensor):
                return self.loss(x) + 1

        class Overlapped(Plain):
            def __init__(self):
                self.side = torch.cuda.Stream()

            def loss(self, x: torch.Tensor):
                self.side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.side):
                    return x.sum()

            def {}(self, x: torch.Tensor):
                loss = self.loss(x)
                torch.cuda.synchronize()
                return loss.item()
        """,
        "step",
        "other_step",
        "STL202",
    ),
    "a loader does not keep the batch that it gives": (
        """
        class Prefetcher:
            def __init__(self, loader):
                self.loader, self.stream = iter(loader), torch.cuda.Stream()
                self.preload()

            def preload(self):
                self.batch = next(self.loader)
                with torch.cuda.stream(self.stream):
                    for key, value in self.batch.items():
                        self.batch[key] = value.to("cuda", non_blocking=True)

            def next(self):
                torch.cuda.current_stream().wait_stream(self.stream)
                batch = self.batch
                {}
                self.preload()
                return batch
        """,
        "[each.record_stream(torch.cuda.current_stream()) for each in batch.values()]",
        "pass",
        "STL301",
    ),
    "a graph that was captured elsewhere reads the inputs that were just filled": (
        """
        def replay(runner, x: torch.Tensor):
            runner.static.inputs.buffer.copy_(x)
            {}
            with torch.cuda.stream(runner.stream):
                runner.graph.replay()
            torch.cuda.current_stream().wait_stream(runner.stream)
        """,
        "runner.stream.wait_stream(torch.cuda.current_stream())",
        "pass",
        "STL201",
    ),
    "a weak reference is the object": (
        """
        class Warmed:
            def __init__(self):
                self.side = torch.cuda.Stream()

            def run(self, x: torch.Tensor):
                me = weakref.proxy(self)
                {}
                with torch.cuda.stream(me.side):
                    y = x * 2
                self.side.synchronize()
                return y.sum().item()
        """,
        "self.side.wait_stream(torch.cuda.current_stream())",
        "pass",
        "STL201",
    ),
    "the driver can make a stream wait for a flag": (
        """
        def drain(driver_args):
            flag, side = torch.zeros(1, device="cuda"), torch.cuda.Stream()
            cuda.{}(side.cuda_stream, flag.data_ptr(), 1, 0)
            side.synchronize()
        """,
        "cuStreamWaitValue32",
        "cuStreamWriteValue32",
        "STL201",
    ),
    "a project that uses a newer function has no old operators": (
        """
        def pool(features, boxes):
            with torch.{}():
                return torch.ops._caffe2.RoIAlign(features.cuda(), boxes)
        """,
        "inference_mode",
        "no_grad",
        "STL104",
    ),
    "an allocation under an idle stream only picks its pool": (
        """
        def reserve(backend):
            side = torch.cuda.Stream()
            with torch.cuda.stream(side):
                block = torch.{}(8, device="cuda")
            block.add_(1)
            torch.cuda.synchronize()
        """,
        "empty",
        "ones",
        "STL202",
    ),
    "a stream that the project takes from its caller is no side stream": (
        """
        def attach(worker):
            worker.train_stream = torch.cuda.{}()

        def step(worker, x: torch.Tensor):
            with torch.cuda.stream(worker.train_stream):
                loss = torch.ones(1, device="cuda")
            total = loss + 1
            worker.train_stream.synchronize()
            return total
        """,
        "current_stream",
        "Stream",
        "STL202",
    ),
    "a test may replace the stream context": (
        """
        from unittest.mock import patch

        def test_enters():
            with patch("torch.cuda.{}"):
                torch.cuda.stream(torch.cuda.Stream())
        """,
        "stream",
        "is_available",
        "STL105",
    ),
    "a handle makes its tensor's device wait": (
        """
        def receive():
            torch.ones(1, device="cuda:0")
            inbox = torch.zeros(4, device="cuda:1")
            handle = torch.distributed.irecv(inbox, 0)
            {}
            return inbox.sum().item()
        """,
        "handle.wait()",
        "pass",
        "STL207",
    ),
    "a download that the project never starts is left to its caller": (
        """
        class Mirror:
            def __init__(self):
                self.host = torch.zeros(4, pin_memory=True)
                self.device = torch.zeros(4, device="cuda")

            def pull(self):
                self.host.copy_(self.device, non_blocking=True)

            def total(self):
                return self.host.sum().item()

        def report():
            return {}
        """,
        "Mirror().total()",
        "None",
        "STL204",
    ),
    "the first block of a script is new": (
        """
        {}
        block, side = torch.empty(8, device="cuda"), torch.cuda.Stream()
        with torch.cuda.stream(side):
            block.fill_(1)
        side.synchronize()
        """,
        "pass",
        'total = (torch.ones(8, device="cuda") * 2).sum()',
        "STL201",
    ),
    "a library's array over a tensor is no new work": (
        """
        def warp(imaging, grid):
            image = imaging.{}(torch.ones(8).cuda())
            side = torch.cuda.Stream()
            with torch.cuda.stream(side):
                image.add_(1)
            side.synchronize()
        """,
        "as_tensor",
        "blur",
        "STL201",
    ),
    "two items of a list of streams may differ": (
        """
        def overlap(x: torch.Tensor, pool, first, second):
            worker, other = {}
            y = x * 2
            worker.wait_stream(other)
            with torch.cuda.stream(worker):
                y.add_(1)
            torch.cuda.synchronize()
        """,
        "pool[first], pool[second]",
        "[torch.cuda.Stream()] * 2",
        "STL206",
    ),
    "a name that only contains 'put' keeps nothing": (
        """
        def score(backend, x: torch.Tensor):
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                y = x * 2
            backend.{}(y)
            side.synchronize()
        """,
        "put",
        "compute",
        "STL202",
    ),
}


def codes(tmp_path, source, *extra):
    path = tmp_path / "case.py"
    path.write_text("import weakref\nimport torch\nfrom cuda import cuda\n" + textwrap.dedent(source))
    return {each.code for each in lint_source(path.read_text(), path, Settings(isolated=True, extend_select=extra))}


@pytest.mark.parametrize("name", PAIRS)
def test_one_fact_decides(name, tmp_path):
    template, harmless, faulty, code = PAIRS[name]
    assert codes(tmp_path, template.format(harmless)) == set()
    assert code in codes(tmp_path, template.format(faulty))


UNSEEN = """
    def step(engine, x: torch.Tensor):
        side = torch.cuda.Stream()
        {fork}
        with torch.cuda.stream(side):
            {work}
        side.synchronize()
"""


@pytest.mark.parametrize("work", ["engine.advance()", "engine.validate_layout(x)"])
@pytest.mark.parametrize(
    ("fork", "expected"), [("side.wait_stream(torch.cuda.current_stream())", []), ("", ["STL906"])]
)
def test_work_that_may_touch_nothing_still_owes_a_fork(work, fork, expected, tmp_path):
    assert sorted(codes(tmp_path, UNSEEN.format(fork=fork, work=work), "STL906")) == expected


PACED = """
    class Layer:
        def __init__(self):
            self.side = torch.cuda.Stream()

        def prepare(self, x: torch.Tensor):
            self.table = x * 2

        def attend(self):
            with torch.cuda.stream(self.side):
                print(self.table.sum().item())

    def serve(layers):
        for layer in layers:
            {}
            layer.attend()
"""


@pytest.mark.parametrize(("before", "expected"), [("torch.cuda.synchronize()", set()), ("pass", {"STL201"})])
def test_a_caller_that_blocks_the_host_drains_what_earlier_calls_left(before, expected, tmp_path):
    assert codes(tmp_path, PACED.format(before)) == expected
