"""Generated programs of any size, for the rows that need a known shape."""

_LOADER = '''
class Prefetcher{n}:
    """Uploads the next batch while the caller works on the current one."""

    def __init__(self, batches, scale):
        self.batches = iter(batches)
        self.scale = scale
        self.stream = torch.cuda.Stream()
        self.preload()

    def preload(self):
        batch = next(self.batches, None)
        if batch is None:
            self.ready = None
            return
        with torch.cuda.stream(self.stream):
            self.ready = batch.cuda(non_blocking=True).float()
            self.ready.mul_({n} + 1)

    def __iter__(self):
        return self

    def __next__(self):
        if self.ready is None:
            raise StopIteration
        torch.cuda.current_stream().wait_stream(self.stream)
        batch = self.ready
        batch.record_stream(torch.cuda.current_stream())
        self.preload()
        return batch


def train{n}(model, optimizer, batches):
    total = 0.0
    for step, batch in enumerate(Prefetcher{n}(batches, 2.0)):
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0:
            total += loss.item()
    return total

'''

_RACE = """
def summed(losses):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        total = losses.sum()
    return total.item()
"""

_FORK_AND_JOIN = """\
    side.wait_stream(main)
    with torch.cuda.stream(side):
        left{n} = x * {n}
    right{n} = x + {n}
    main.wait_stream(side)
    if flags[{n}]:
        x = left{n} + right{n}
"""


def without_streams(lines: int) -> str:
    return "".join(f"def scaled{n}(value):\n    return value * {n}\n\n\n" for n in range(lines // 4))


def with_streams(lines: int, variant: int = 0) -> str:
    """Prefetchers and their training loops, and one race."""
    count = max(1, round(lines / _LOADER.count("\n")))
    return "import torch\n\n" + "".join(_LOADER.format(n=variant * count + n) for n in range(count)) + _RACE


def one_function(lines: int) -> str:
    head = "import torch\n\n\ndef step(x, flags):\n    main, side = torch.cuda.current_stream(), torch.cuda.Stream()\n"
    count = lines // _FORK_AND_JOIN.count("\n")
    return head + "".join(_FORK_AND_JOIN.format(n=n) for n in range(count)) + "    return x\n"
