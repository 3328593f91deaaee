"""Drives `streamlint --lsp` over standard input and output with pygls's client."""

import asyncio
import contextlib
import re
import subprocess
import sys

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

RACE = """\
import torch

side = torch.cuda.Stream()
with torch.cuda.stream(side):
    total = torch.ones(8, device="cuda").sum()
print("🙂", total.item())
"""
UNUSED = "text = '🙂'  # noqa: STL902\n"
REPORT_UNUSED = '[tool.streamlint]\nextend-select = ["STL904"]\n'
EVERYWHERE = types.Range(types.Position(0, 0), types.Position(99, 0))


class Editor(LanguageClient):
    def __init__(self):
        super().__init__("editor", "1")
        self.published, self.messages, self.version, self.status = asyncio.Queue(), [], 0, None

        @self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def on_diagnostics(params):
            self.published.put_nowait(params)

        @self.feature(types.WINDOW_SHOW_MESSAGE)
        def on_message(params):
            self.messages.append(params.message)

    async def server_exit(self, server):
        self.status = server.returncode

    async def diagnostics(self, version):
        while (params := await self.published.get()).version != version:
            pass
        return list(params.diagnostics)

    async def open(self, uri, text, language="python"):
        self.uri, self.version = uri, self.version + 1
        item = types.TextDocumentItem(uri, language, self.version, text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.diagnostics(self.version)

    async def change(self, *texts):
        for text in texts:
            self.version += 1
            document = types.VersionedTextDocumentIdentifier(uri=self.uri, version=self.version)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        return await self.diagnostics(self.version)

    async def actions(self, selection=EVERYWHERE, only=None):
        context = types.CodeActionContext([], only=only)
        params = types.CodeActionParams(types.TextDocumentIdentifier(self.uri), selection, context)
        return list(await self.text_document_code_action_async(params))

    async def hover(self, line, character):
        params = types.HoverParams(types.TextDocumentIdentifier(self.uri), types.Position(line, character))
        return await self.text_document_hover_async(params)

    def apply(self, action, text):
        """As an editor does it: in UTF-16 code units."""
        units = text.encode("utf-16-le")
        starts = [0, *(len(text[: end.end()].encode("utf-16-le")) for end in re.finditer("\n", text))]
        for edit in reversed(action.edit.changes[self.uri]):
            start, end = (starts[place.line] + 2 * place.character for place in (edit.range.start, edit.range.end))
            units = units[:start] + edit.new_text.encode("utf-16-le") + units[end:]
        return units.decode("utf-16-le")


@pytest.fixture
def in_editor(tmp_path):
    async def session(scenario, encodings):
        editor = Editor()
        await editor.start_io(sys.executable, "-m", "streamlint", "--lsp", cwd=tmp_path)
        try:
            general = types.GeneralClientCapabilities(position_encodings=encodings)
            await editor.initialize_async(types.InitializeParams(types.ClientCapabilities(general=general)))
            editor.initialized(types.InitializedParams())
            await scenario(editor)
        finally:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(editor.shutdown_async(None), 20)
            editor.exit(None)
            await editor.stop()
        assert editor.status == 0

    return lambda scenario, encodings=None: asyncio.run(asyncio.wait_for(session(scenario, encodings), 90))


def test_a_race_is_shown_with_its_other_end_and_its_fix_clears_it(in_editor, tmp_path):
    async def scenario(editor):
        text = RACE.replace("\n", "\r\n")
        [found] = await editor.open((tmp_path / "un saved é.py").as_uri(), text)
        assert (found.code, found.source, found.range.start) == ("STL202", "streamlint", types.Position(5, 12))
        assert (editor.uri, 4) in [(r.location.uri, r.location.range.start.line) for r in found.related_information]
        assert await editor.actions(types.Range(types.Position(0, 0), types.Position(0, 3))) == []

        [action] = await editor.actions(found.range)
        fixed = editor.apply(action, text)
        assert "wait_stream(side)\r\n" in fixed and await editor.change(fixed) == []
        assert await editor.change("import tor", RACE.rstrip() + "  # noqa: STL202\n") == []
        assert len(await editor.change(RACE)) == 1

        editor.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(editor.uri)))
        assert await editor.diagnostics(None) == []

    in_editor(scenario)


@pytest.mark.parametrize(("encodings", "character"), [(None, 13), (["utf-8"], 15)])
def test_positions_are_in_the_agreed_units(in_editor, tmp_path, encodings, character):
    async def scenario(editor):
        [found] = await editor.open((tmp_path / "a.py").as_uri(), "# coding: utf-8\n\f\n" + UNUSED)
        assert found.range.start == types.Position(2, character)

    (tmp_path / "pyproject.toml").write_text(REPORT_UNUSED)
    in_editor(scenario, encodings)


def test_safe_fixes_can_be_applied_all_at_once_in_any_kind_of_document(in_editor, tmp_path):
    async def scenario(editor):
        documents = [
            ("untitled:Untitled-1", "python", UNUSED * 2, "text = '🙂'\n" * 2),
            ((tmp_path / "k.cu").as_uri(), "cuda-cpp", "int a; // noqa: STL902", "int a;"),
        ]
        for uri, language, before, after in documents:
            assert await editor.open(uri, before, language)
            [action] = await editor.actions(only=["source.fixAll"])
            assert editor.apply(action, before) == after

    (tmp_path / "pyproject.toml").write_text(REPORT_UNUSED)
    in_editor(scenario)


def test_bad_configuration_is_mentioned_once_and_can_be_mended(in_editor, tmp_path):
    async def scenario(editor):
        assert await editor.open((tmp_path / "pkg/a.py").as_uri(), UNUSED) == []
        assert await editor.change(UNUSED * 2) == []
        [message] = editor.messages
        assert "selcet" in message

        configuration.write_text(REPORT_UNUSED)
        event = types.FileEvent(configuration.as_uri(), types.FileChangeType.Changed)
        editor.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
        assert len(await editor.diagnostics(editor.version)) == 2

    configuration = tmp_path / "pkg/pyproject.toml"
    configuration.parent.mkdir()
    configuration.write_text("[tool.streamlint]\nselcet = []\n")
    in_editor(scenario)


def test_hovering_over_a_wait_says_what_it_protects(in_editor, tmp_path):
    async def scenario(editor):
        text = RACE.replace("print(", "_ = '🙂'; torch.cuda.current_stream().wait_stream(side)\nprint(")
        assert await editor.open((tmp_path / "a.py").as_uri(), text) == []
        found = await editor.hover(5, 10)
        assert found.range == types.Range(types.Position(5, 10), types.Position(5, 55))
        assert found.contents.kind == types.MarkupKind.PlainText
        assert "Protects `total`: written on `side` (line 5), then read on" in found.contents.value
        assert [await editor.hover(*place) for place in ((5, 9), (4, 14), (99, 0))] == [None] * 3

        await editor.change("\n" + text)
        assert await editor.hover(5, 20) is None
        assert "(line 6)" in (await editor.hover(6, 20)).contents.value

    in_editor(scenario)


def test_hover_knows_the_hand_offs_of_an_imported_file(in_editor, tmp_path):
    async def scenario(editor):
        text = (tmp_path / "train.py").read_text()
        assert await editor.open((tmp_path / "train.py").as_uri(), text) == []
        assert "written on `side` (line 8 of sums.py)" in (await editor.hover(6, 20)).contents.value

    (tmp_path / "sums.py").write_text(
        "import torch\n\nside = torch.cuda.Stream()\n\n\ndef start():\n    with torch.cuda.stream(side):\n"
        "        return torch.ones(8, device='cuda').sum()\n"
    )
    (tmp_path / "train.py").write_text(
        "import torch\nfrom sums import side, start\n\n\ndef step():\n    total = start()\n"
        "    torch.cuda.current_stream().wait_stream(side)\n    return total.item()\n"
    )
    in_editor(scenario)


def test_without_pygls_the_error_names_the_extra():
    program = "import sys, runpy; sys.modules['pygls'] = None; runpy.run_module('streamlint', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", program, "--lsp"], input="", capture_output=True, text=True)
    assert done.returncode == 2 and "streamlint[lsp]" in done.stderr and "Traceback" not in done.stderr
