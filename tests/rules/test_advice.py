"""What a finding tells the reader to do where it has no edit, and where it says that memory is released."""

import textwrap

from rule_cases import lint


def findings_of(body, folder, code):
    found = lint("import torch\n" + textwrap.dedent(body).lstrip("\n"), folder / "case.py")
    return [finding for finding in found if finding.code == code]


def advice_on(body, folder, code):
    (finding,) = findings_of(body, folder, code)
    assert not finding.fix.edits and not finding.fix.paste
    return finding


def labels_of(finding):
    return {label.message: label.span.line for label in finding.related}


def test_a_context_on_the_raw_setter_gets_no_call_that_its_release_may_lack(tmp_path):
    finding = advice_on(
        """
        import contextlib
        @contextlib.contextmanager
        def running_on(stream):
            previous = torch.cuda.current_stream()
            torch._C._cuda_setStream(stream._cdata)
            try:
                yield
            finally:
                torch._C._cuda_setStream(previous._cdata)
        """,
        tmp_path,
        "STL103",
    )
    assert finding.fix.message == "save that device's current stream before line 6, and restore it before line 10"


def test_a_getter_that_sometimes_makes_a_stream_is_mended_and_not_each_launch(tmp_path):
    found = findings_of(
        """
        def launch_stream():
            return torch.cuda.Stream() if torch.version.hip else torch.cuda.current_stream()
        def send(x: torch.Tensor):
            stream = launch_stream()
            native.send(x.data_ptr(), stream.cuda_stream)
        def receive(x: torch.Tensor):
            stream = launch_stream()
            native.receive(x.data_ptr(), stream.cuda_stream)
        """,
        tmp_path,
        "STL201",
    )
    start = "mend it once, in `launch_stream`: its other paths return the current stream, so do that at line 3 too"
    assert [(each.fix.message.startswith(start), each.fix.edits) for each in found] == [(True, ())] * 2


def test_the_call_that_starts_a_thread_is_shown_and_named(tmp_path):
    finding = advice_on(
        """
        import asyncio
        class Sampler:
            def _accept(self, tokens: torch.Tensor):
                self.seen = tokens.tolist()
            async def accept(self, tokens: torch.Tensor):
                await asyncio.to_thread(self._accept, tokens)
            async def step(self, logits: torch.Tensor):
                side = torch.cuda.Stream()
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    await self.accept(logits.argmax())
        """,
        tmp_path,
        "STL202",
    )
    assert labels_of(finding)["runs it in another thread, which starts on the default stream"] == 7
    assert "before line 7 hands the work to another thread" in finding.fix.message


def test_a_function_that_is_given_to_a_thread_gets_no_wait_for_that_threads_stream(tmp_path):
    finding = advice_on(
        """
        class Saver:
            def __init__(self, pool):
                self.pool, self.side = pool, torch.cuda.Stream()
            def save(self, weights: torch.Tensor):
                return self.pool.submit(self._save, weights)
            def _save(self, weights: torch.Tensor):
                with torch.cuda.stream(self.side):
                    return weights.cpu()
        """,
        tmp_path,
        "STL201",
    )
    assert "before line 6 hands the work to another thread" in finding.fix.message


def test_a_worker_is_told_where_its_items_are_sent_and_received(tmp_path):
    finding = advice_on(
        """
        import queue
        class Loader:
            def __init__(self):
                self.jobs, self.side = queue.Queue(), torch.cuda.Stream()
            def load(self, rows: torch.Tensor):
                self.jobs.put(rows)
            def serve(self):
                with torch.cuda.stream(self.side):
                    while True:
                        rows = self.jobs.get()
                        self.last = rows.to("cpu", non_blocking=True)
        """,
        tmp_path,
        "STL201",
    )
    assert finding.fix.message.startswith(
        "where an item is put on `self.jobs` (line 7), record an event and send it along; "
        "make `self.side` wait for that event after line 11"
    )


def test_a_stream_with_no_name_is_to_be_given_one(tmp_path):
    finding = advice_on(
        """
        def warm_up(x: torch.Tensor):
            native.check(x)
            with torch.cuda.stream(torch.cuda.Stream()):
                native.run(x)
            torch.cuda.synchronize()
        """,
        tmp_path,
        "STL201",
    )
    assert finding.fix.message == (
        "keep the side stream in a variable, and make it wait for the caller's stream before the switch at line 4"
    )


def test_old_data_with_no_writer_in_view_gets_no_wait_in_every_call(tmp_path):
    finding = advice_on(
        """
        class Swapper:
            def __init__(self, source: torch.Tensor, target: torch.Tensor):
                self.source, self.target, self.side = source, target, torch.cuda.Stream()
            def swap(self):
                with torch.cuda.stream(self.side):
                    self.target.copy_(self.source, non_blocking=True)
                return self.side.record_event()
        """,
        tmp_path,
        "STL201",
    )
    assert "before the switch at line 6, in the calls that can follow its work on `self." in finding.fix.message


def test_the_fields_of_a_result_are_named(tmp_path):
    finding = advice_on(
        """
        from dataclasses import dataclass
        @dataclass
        class Result:
            best: torch.Tensor
            scores: torch.Tensor
        class Model:
            def __init__(self):
                self.side = torch.cuda.Stream()
            def finish(self, rows):
                with torch.cuda.stream(self.side):
                    logits = rows.cuda()
                    results = [Result(logits.argmax(), logits.softmax(-1))]
                self.side.synchronize()
                return results
        """,
        tmp_path,
        "STL301",
    )
    assert finding.fix.message.endswith("in `results` (`best` and `scores`), before it is returned at line 15")


def test_a_local_is_released_by_the_return_and_not_by_the_last_statement(tmp_path):
    (finding,) = findings_of(
        """
        def add(total: torch.Tensor, side: torch.cuda.Stream):
            ones = torch.ones(8, device="cuda")
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                total.add_(ones)
        """,
        tmp_path,
        "STL301",
    )
    assert labels_of(finding)["its last reference goes when this function returns"] == 2


def test_a_rebinding_is_shown_as_the_release(tmp_path):
    (finding,) = findings_of(
        """
        def add(total: torch.Tensor, side: torch.cuda.Stream):
            ones = torch.ones(8, device="cuda")
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                total.add_(ones)
            ones = None
            return torch.zeros(8, device="cuda")
        """,
        tmp_path,
        "STL301",
    )
    assert labels_of(finding)["its last reference goes here"] == 7
