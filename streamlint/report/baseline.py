"""A record of known findings, so that only new ones fail a run.

A finding is known by its file, its code, the text of its line and the definitions around it. Line numbers and messages
play no part, so an edit elsewhere does not move it. A later release may report it at another of its ends.
"""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import NamedTuple

from streamlint.atomic import write_atomically
from streamlint.diagnostics import Diagnostic
from streamlint.report.document import Documents, Part
from streamlint.report.ends import ends_of, files_of, kindred_codes
from streamlint.report.terminal import printable

VERSION = 1

_INTERNAL_ERROR = "STL905"
_LONGEST_SOURCE = 200
_PYTHON_DEFINITION = re.compile(r"\s*(?:async\s+)?(?:def|class)\s+(\w+)")
_NATIVE_DEFINITION = re.compile(r"(?![\s}]*(?:if|else|for|while|switch|catch)\b)[^(=]*?([\w:~]+)\s*\(")


class BaselineError(Exception):
    """The baseline cannot be read or written. The message names the file and the cause."""


class _Entry(NamedTuple):
    path: str
    scope: str
    code: str
    source: str

    def exact(self) -> _Entry:
        """Formatters change spaces and quotes."""
        return self._replace(source=self.source.replace(" ", "").replace("'", '"'))

    def in_any_scope(self) -> _Entry:
        return self.exact()._replace(scope="")


class Baseline:
    def __init__(self, file: str, entries: Counter[_Entry]) -> None:
        self._file = file
        self._by_path: dict[str, Counter[_Entry]] = {}
        for entry, count in entries.items():
            self._by_path.setdefault(entry.path, Counter())[entry.exact()] += count

    @classmethod
    def load(cls, file: str) -> Baseline:
        try:
            with open(file, "rb") as stream:
                return cls(os.path.abspath(file), _parse(stream.read()))
        except FileNotFoundError:
            cause = "there is no such file; create it with --write-baseline"
        except OSError as error:
            cause = error.strerror or str(error)
        except BaselineError as error:
            cause = str(error)
        raise BaselineError(printable(f"cannot read the baseline {file}: {cause}"))

    def new_findings(
        self, diagnostics: Iterable[Diagnostic], *, contents: Mapping[str, bytes] | None = None
    ) -> list[Diagnostic]:
        """The findings that are not on record. Each entry excuses as many findings as it counts, and no more."""
        describe = _Describer(self._file, contents)
        findings = [(finding, describe.own(finding)) for finding in sorted(diagnostics, key=lambda d: d.sort_key)]
        unspent: Counter[_Entry] = Counter()
        for path in set().union(*(describe.paths(finding) for finding, _ in findings)):
            unspent.update(self._by_path.get(path, ()))
        unmatched = [(finding, entry) for finding, entry in findings if not _spend(unspent, entry.exact())]
        # What is left over may have moved to another function, or its function was renamed.
        movable = Counter(entry.in_any_scope() for entry in unspent.elements())
        new = [finding for finding, entry in unmatched if not _spend(movable, entry.in_any_scope())]
        return [finding for finding in new if not any(_spend(movable, entry) for entry in describe.others(finding))]


def write_baseline(file: str, diagnostics: Iterable[Diagnostic], *, contents: Mapping[str, bytes] | None = None) -> int:
    """Returns the number of findings recorded."""
    _refuse_to_destroy(file)
    describe = _Describer(file, contents)
    entries = Counter(describe.own(finding) for finding in diagnostics if finding.code != _INTERNAL_ERROR)
    rows = [json.dumps({**entry._asdict(), "count": count}) for entry, count in sorted(entries.items())]
    findings = "[\n    " + ",\n    ".join(rows) + "\n  ]" if rows else "[]"
    try:
        os.makedirs(os.path.dirname(os.path.abspath(file)), exist_ok=True)
        write_atomically(file, f'{{\n  "version": {VERSION},\n  "findings": {findings}\n}}\n'.encode())
    except OSError as error:
        raise BaselineError(printable(f"cannot write the baseline {file}: {error.strerror or error}")) from error
    return entries.total()


def _refuse_to_destroy(file: str) -> None:
    """`--write-baseline train.py` is an easy slip. A baseline, even a damaged one, may be replaced."""
    try:
        with open(file if os.path.isfile(file) else os.devnull, "rb") as stream:
            head = stream.read(4096).removeprefix(b"\xef\xbb\xbf").lstrip()
    except OSError:
        return
    name = file.lower()
    is_source = name.endswith((".py", ".pyi", ".ipynb", ".toml")) or not head.startswith((b"{", b"<<<<<<<"))
    if head and is_source and not name.endswith(".json"):
        raise BaselineError(printable(f"will not overwrite {file}: it exists and is not a baseline"))


def _spend(unspent: Counter[_Entry], entry: _Entry) -> bool:
    if unspent[entry] <= 0 or entry.code == _INTERNAL_ERROR:
        return False
    unspent[entry] -= 1
    return True


def _parse(data: bytes) -> Counter[_Entry]:
    rewrite = "restore it, or write it again with --write-baseline"
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        cause = "it has merge conflict markers" if b"<<<<<<<" in data else f"it is not valid JSON ({error})"
        raise BaselineError(f"{cause}; {rewrite}") from error
    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is int and version > VERSION:
        raise BaselineError(f"it has version {version}, newer than this release reads ({VERSION}); upgrade streamlint")
    if type(version) is not int or version < 1 or not isinstance(document.get("findings"), list):
        raise BaselineError(f'it needs a "version" number and a "findings" list; {rewrite}')
    entries: Counter[_Entry] = Counter()
    for number, row in enumerate(document["findings"], 1):
        for key, kind in (*((name, str) for name in _Entry._fields), ("count", int)):
            if not isinstance(row, dict) or type(row.get(key)) is not kind or (kind is int and row[key] < 1):
                raise BaselineError(f'finding {number} has no valid "{key}"; {rewrite}')
        entries[_Entry(*(row[name] for name in _Entry._fields))] += row["count"]
    return entries


class _Describer:
    """Gives the entries that stand for a finding in the baseline `file`."""

    def __init__(self, file: str, contents: Mapping[str, bytes] | None) -> None:
        self._folder = os.path.realpath(os.path.dirname(os.path.abspath(file)))
        self._documents = Documents({os.path.abspath(path): data for path, data in (contents or {}).items()})

    def paths(self, finding: Diagnostic) -> set[str]:
        return {_relative(path, self._folder) for path in files_of(finding)}

    def own(self, finding: Diagnostic) -> _Entry:
        scope = source = ""
        if not _is_about_whole_file(finding):
            part = self._documents.part(os.path.abspath(finding.path), finding.span.cell)
            scope, source = _scope(part, finding.span.line), _source(part, finding.span.line)
        return _Entry(_relative(finding.path, self._folder), scope, finding.code, source)

    def others(self, finding: Diagnostic) -> Iterator[_Entry]:
        """What another release may have recorded for it, in any scope."""
        for end in () if finding.code.startswith("STL9") else ends_of(finding, self._documents):
            path, source = (
                _relative(end.path, self._folder),
                _source(self._documents.part(end.path, end.cell), end.line),
            )
            yield from (_Entry(path, "", code, source).exact() for code in kindred_codes(finding.code))


def _is_about_whole_file(finding: Diagnostic) -> bool:
    """A limit can also concern one definition."""
    at_top = finding.span.line == finding.span.column == 1
    return finding.code in ("STL901", "STL902") or (finding.code == "STL903" and at_top)


def _relative(path: str, folder: str) -> str:
    parent, name = os.path.split(os.path.abspath(path))
    path = os.path.join(os.path.realpath(parent), name)
    try:
        path = os.path.relpath(path, folder)
    except ValueError:
        return PurePath(path).as_posix()  # On another drive.
    return unicodedata.normalize("NFC", PurePath(path).as_posix())


def _scope(part: Part, number: int) -> str:
    pattern = _NATIVE_DEFINITION if part.native else _PYTHON_DEFINITION
    matches = [pattern.match(part.line(start)[:_LONGEST_SOURCE]) for start in part.enclosing_lines(number)]
    return ".".join(match[1] for match in reversed(matches) if match)


def _source(part: Part, number: int) -> str:
    """The line without comments and needless spaces."""
    line = part.line(number)
    for comment in reversed([comment for comment in part.layout.comments if comment.line == number]):
        line = f"{line[: comment.column - 1]} {line[comment.column - 1 + len(comment.text) :]}"
    return " ".join(line.split())[:_LONGEST_SOURCE]
