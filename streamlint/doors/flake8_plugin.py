"""The flake8 plugin. flake8 itself applies its own selection, and `# noqa` on the reported line."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from streamlint import __version__
from streamlint.config.resolver import Resolver
from streamlint.config.settings import Settings, UsageError
from streamlint.doors.baselines import Baselines
from streamlint.project.seeds import may_have_seeds
from streamlint.runner.assembly import Callees
from streamlint.runner.guarded import GuardedLinter
from streamlint.runner.tasks import plan_source, source_bytes

if TYPE_CHECKING:
    from streamlint.diagnostics import Diagnostic
    from streamlint.report.suppression import Noqa


class _Session:
    """What one flake8 process keeps from file to file: configuration, and the child with its parsed imports."""

    def __init__(self, torch_version: str | None) -> None:
        settings = Settings(torch_version=torch_version)
        self.process = os.getpid()
        self.resolver = Resolver(settings)
        self.callees = Callees(self.resolver)
        self.baselines = Baselines(self.resolver)
        self.linter = GuardedLinter(settings)


class Plugin:
    name = "streamlint"
    version = __version__

    _torch_version: str | None = None
    _noqa: Noqa = "leave"
    _session: _Session | None = None

    def __init__(self, tree: object, lines: list[str], filename: str) -> None:
        """flake8 only calls plugins that take `tree`."""
        self._lines = lines
        self._filename = filename

    @classmethod
    def add_options(cls, manager: Any) -> None:
        manager.add_option(
            "--streamlint-torch-version",
            metavar="VERSION",
            parse_from_config=True,
            help="The torch that the code runs on (default: from [tool.streamlint], else what the project declares).",
        )

    @classmethod
    def parse_options(cls, options: Any) -> None:
        cls._torch_version = options.streamlint_torch_version
        cls._noqa = "disable" if options.disable_noqa else "leave"
        cls._end_session()

    @classmethod
    def _end_session(cls) -> None:
        if cls._session and cls._session.process == os.getpid():
            cls._session.linter.close()
        cls._session = None

    def run(self) -> Iterator[tuple[int, int, str, type]]:
        # Any exception here would abort the whole flake8 run.
        try:
            reports = [(d.span.line, d.span.column - 1, f"{d.code} {d.message}") for d in self._lint()]
        except UsageError as error:
            matters = may_have_seeds("".join(self._lines).encode(errors="replace"))
            reports = [(1, 0, f"STL905 not checked, because of a configuration error: {error}")] if matters else []
        except Exception as error:
            reports = [(1, 0, f"STL905 internal error: {error!r}")]
        if reports:
            from streamlint.report import printable

            for line, column, text in reports:
                yield line, column, printable(text), type(self)

    def _lint(self) -> list[Diagnostic]:
        session = Plugin._session
        if session is None or (session.process, session.resolver.cwd) != (os.getpid(), os.getcwd()):
            self._end_session()
            session = Plugin._session = _Session(self._torch_version)
        path, data = os.path.normpath(self._filename), source_bytes("".join(self._lines))
        task = plan_source(path, data, session.resolver)
        findings = session.linter.run(task._replace(noqa=self._noqa), session.callees).findings if task else []
        return session.baselines.new_findings(findings, {path: data})
