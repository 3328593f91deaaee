"""Programs with known hand-offs."""

JOINED = """\
import torch

side = torch.cuda.Stream()


def mean_loss(losses):
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        total = losses.mean()
    torch.cuda.current_stream().wait_stream(side)
    return total.item()
"""
JOIN = "torch.cuda.current_stream().wait_stream(side)"
RACE = JOINED.replace(JOIN, "pass")
UNVERIFIED = JOINED.replace("(losses)", "(losses, settings)").replace(JOIN, "settings.finish(side)")

# One hand-off of each verdict, in two classes.
MIXED = """\
import torch


class Loader:
    def __init__(self):
        self.upload = torch.cuda.Stream()

    def load(self, host):
        stream = self.upload
        with torch.cuda.stream(stream):
            batch = host.to("cuda", non_blocking=True)
            ready = stream.record_event()
        torch.cuda.current_stream().wait_event(ready)
        batch.record_stream(torch.cuda.current_stream())
        return batch * 2


class Meter:
    def __init__(self):
        self.side = torch.cuda.Stream()

    def racy(self):
        with torch.cuda.stream(self.side):
            total = torch.ones(8, device="cuda").sum()
        return total.item()

    def doubtful(self, settings):
        with torch.cuda.stream(self.side):
            count = torch.ones(8, device="cuda").sum()
        settings.finish(self.side)
        return count.item()
"""

PAYLOAD = "</pre></style><img src=x onerror=alert(1)><script>alert(2)</script>[a](b)\x1b[31m\u202e"
MARKED_UP = f"""\
import torch

streams = {{"<b>": torch.cuda.Stream()}}


def mean_loss(losses):
    streams["<b>"].wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(streams["<b>"]):
        total = losses["`<img src=x>`"].mean()  # {PAYLOAD}
    torch.cuda.current_stream().wait_stream(streams["<b>"])
    return total.item()
"""
