"""Keeps the diagnostics of open documents current, offers their fixes, and says what their waits protect."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from streamlint import __version__
from streamlint.diagnostics import Diagnostic
from streamlint.doors.lsp import Inspect, Inspection
from streamlint.doors.lsp.convert import Snapshot
from streamlint.fixing import fix_source, has_fix

_FIX_ALL = "source.fixAll.streamlint"
_QUICK_FIX = "quickfix"
_TYPING_PAUSE_SECONDS = 0.15


class Server:
    def __init__(self, inspect: Inspect) -> None:
        self._inspect = inspect
        # Whole texts, since editors and Python disagree on what ends a line.
        self._editor = LanguageServer(
            "streamlint", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full
        )
        self._linter_thread = ThreadPoolExecutor(max_workers=1)
        self._snapshots: dict[str, Snapshot] = {}
        self._checks: dict[str, asyncio.Task[Inspection]] = {}
        self._last_errors: dict[str, str] = {}
        self._shut_down = False
        self._register()

    def run(self) -> int:
        protocol_output = sys.stdout.buffer
        # A stray print would corrupt the protocol.
        with contextlib.redirect_stdout(sys.stderr):
            self._editor.start_io(stdout=protocol_output)
        self._linter_thread.shutdown(wait=False, cancel_futures=True)
        return 0 if self._shut_down else 1

    def _register(self) -> None:
        feature = self._editor.feature

        @feature(types.TEXT_DOCUMENT_DID_OPEN)
        def opened(params: types.DidOpenTextDocumentParams) -> None:
            self._schedule(params.text_document.uri)

        @feature(types.TEXT_DOCUMENT_DID_CHANGE)
        def changed(params: types.DidChangeTextDocumentParams) -> None:
            self._schedule(params.text_document.uri, _TYPING_PAUSE_SECONDS)

        # The file may be a configuration, or an import of any open document.
        @feature(types.TEXT_DOCUMENT_DID_SAVE)
        def saved(_: types.DidSaveTextDocumentParams) -> None:
            self._schedule_all()

        @feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
        def changed_on_disk(_: types.DidChangeWatchedFilesParams) -> None:
            self._schedule_all()

        @feature(types.INITIALIZED)
        def initialized(_: types.InitializedParams) -> None:
            self._watch_configuration()

        @feature(types.TEXT_DOCUMENT_DID_CLOSE)
        def closed(params: types.DidCloseTextDocumentParams) -> None:
            self._forget(params.text_document.uri)
            self._publish(params.text_document.uri, [], None)

        @feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=[_QUICK_FIX, _FIX_ALL]))
        async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
            return await self._code_actions(params)

        @feature(types.TEXT_DOCUMENT_HOVER)
        async def hover(params: types.HoverParams) -> types.Hover | None:
            return await self._hover(params)

        @feature(types.SHUTDOWN)
        def shut_down(*_: object) -> None:
            self._shut_down = True
            for uri in list(self._snapshots):
                self._forget(uri)

    def _watch_configuration(self) -> None:
        workspace = self._editor.client_capabilities.workspace
        if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
            options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher("**/pyproject.toml")])
            registration = types.Registration("configuration", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            self._editor.client_register_capability(types.RegistrationParams([registration]))

    def _schedule_all(self) -> None:
        for uri in list(self._snapshots):
            self._schedule(uri, _TYPING_PAUSE_SECONDS)

    def _schedule(self, uri: str, delay: float = 0) -> None:
        self._forget(uri)
        workspace = self._editor.workspace
        document = workspace.get_text_document(uri)
        snapshot = Snapshot(uri, document.source, document.version, document.language_id, workspace.position_codec)
        self._snapshots[uri] = snapshot
        self._checks[uri] = asyncio.ensure_future(self._check(snapshot, delay))

    def _forget(self, uri: str) -> None:
        if self._snapshots.pop(uri, None):
            self._checks.pop(uri).cancel()

    async def _check(self, snapshot: Snapshot, delay: float) -> Inspection:
        await asyncio.sleep(delay)
        try:
            inspecting = self._linter_thread.submit(self._inspect, snapshot.path, snapshot.data)
            findings, hand_offs = await asyncio.wrap_future(inspecting)
            self._last_errors.pop(snapshot.uri, None)
        except Exception as error:
            findings, hand_offs, message = [], [], f"streamlint: {error}"
            # A broken configuration is mentioned once, not at every keystroke.
            if message not in self._last_errors.values():
                self._editor.window_show_message(types.ShowMessageParams(types.MessageType.Error, message))
            self._last_errors[snapshot.uri] = message
        self._publish(snapshot.uri, snapshot.to_diagnostics(findings), snapshot.version)
        return findings, hand_offs

    def _lint(self, path: str, data: bytes) -> list[Diagnostic]:
        return self._inspect(path, data)[0]

    def _publish(self, uri: str, diagnostics: list[types.Diagnostic], version: int | None) -> None:
        self._editor.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))

    async def _checked(self, uri: str) -> tuple[Snapshot, Inspection] | None:
        """None if the document is closed, or changes before its check ends."""
        if uri not in self._snapshots:
            return None
        snapshot, check = self._snapshots[uri], self._checks[uri]
        await asyncio.wait([check])
        return None if check.cancelled() else (snapshot, check.result())

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        if (checked := await self._checked(params.text_document.uri)) is None:
            return None
        snapshot, (_, hand_offs) = checked
        abilities = self._editor.client_capabilities.text_document
        formats = (abilities and abilities.hover and abilities.hover.content_format) or ()
        return snapshot.hover_at(params.position, hand_offs, markdown=types.MarkupKind.Markdown in formats)

    async def _code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        uri, kinds = params.text_document.uri, params.context.only
        if (checked := await self._checked(uri)) is None:
            return []
        snapshot, (findings, _) = checked
        actions = []
        if _wanted(_QUICK_FIX, kinds or [_QUICK_FIX]):
            actions += _quick_fixes(snapshot, findings, params.range)
        if _wanted(_FIX_ALL, kinds or []) and any(has_fix(finding, unsafe=False) for finding in findings):
            lint = partial(self._lint, snapshot.path)
            fixing = self._linter_thread.submit(fix_source, snapshot.path, snapshot.data, lint, unsafe=False)
            result = await asyncio.wrap_future(fixing)
            if result.fixed and (edits := snapshot.replacement(result.data)):
                edit = types.WorkspaceEdit(changes={uri: edits})
                actions.append(types.CodeAction("streamlint: apply all safe fixes", kind=_FIX_ALL, edit=edit))
        # Edits made for an older text would land in the wrong place.
        current = self._snapshots.get(uri)
        return actions if current and current.text == snapshot.text else []


def _wanted(kind: str, asked_for: Sequence[str]) -> bool:
    return any(f"{kind}.".startswith(f"{getattr(parent, 'value', parent)}.") for parent in asked_for)


def _quick_fixes(snapshot: Snapshot, findings: list[Diagnostic], selection: types.Range) -> list[types.CodeAction]:
    actions = []
    for finding in findings:
        place = snapshot.range_of(finding.span)
        on_selected_line = place.start.line <= selection.end.line and selection.start.line <= place.end.line
        if finding.fix and on_selected_line and (edits := snapshot.edits_of(finding)):
            actions.append(
                types.CodeAction(
                    title=f"{finding.code}: {finding.fix.message}",
                    kind=_QUICK_FIX,
                    diagnostics=snapshot.to_diagnostics([finding]),
                    is_preferred=finding.fix.safe,
                    edit=types.WorkspaceEdit(changes={snapshot.uri: edits}),
                )
            )
    return actions
