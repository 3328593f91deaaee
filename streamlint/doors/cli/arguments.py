"""The flags."""

from __future__ import annotations

import argparse
import re
from typing import Any

from streamlint import __version__
from streamlint.config.settings import Settings, UsageError
from streamlint.report import FORMATS

_EPILOG = """exit status: 0 if clean, 1 with findings, 2 for a usage or internal error.
Settings are read from [tool.streamlint] in each file's nearest pyproject.toml; flags win."""


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    # parse_intermixed_args mishandles "--" before Python 3.12.
    end = argv.index("--") if "--" in argv else len(argv)
    parser = build_parser()
    arguments = parser.parse_intermixed_args(argv[:end])
    arguments.paths = [*arguments.paths, *argv[end + 1 :]]
    if arguments.stdin_filename is not None and not arguments.paths:
        arguments.paths = ["-"]
    arguments.confirm = arguments.confirm or arguments.confirm_with is not None
    if problem := _conflict(arguments):
        parser.error(problem)
    return arguments


def settings_from(arguments: argparse.Namespace) -> Settings:
    per_file_ignores: dict[str, list[str]] | None = None
    if arguments.per_file_ignores is not None:
        per_file_ignores = {}
        pattern = ""
        for item in arguments.per_file_ignores:
            named, _, code = item.rpartition(":")
            if not (pattern := named or pattern):
                raise UsageError(f"--per-file-ignores takes PATTERN:CODE, not `{item}`")
            per_file_ignores.setdefault(pattern, []).append(code.strip())
    settings = Settings(
        select=arguments.select,
        extend_select=arguments.extend_select or (),
        ignore=arguments.ignore or (),
        exclude=arguments.exclude,
        extend_exclude=arguments.extend_exclude or (),
        per_file_ignores=per_file_ignores,
        torch_version=arguments.torch_version,
        baseline=arguments.baseline,
        config=arguments.config,
        isolated=arguments.isolated,
    )
    settings._audit = arguments.audit or arguments.lsp
    return settings


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="streamlint",
        usage="streamlint [OPTIONS] [PATH ...]",
        description="Finds CUDA stream bugs in PyTorch code without running it.",
        epilog=_EPILOG,
        allow_abbrev=False,
        # With no width, every add_argument would import shutil to measure the terminal.
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=32, width=100),
    )
    add = parser.add_argument
    add("paths", nargs="*", default=[], metavar="PATH", help="files and folders (default: .); - reads standard input")
    add("--version", "-V", action="version", version=f"streamlint {__version__}")
    add("--explain", metavar="CODE", help="print a rule's page and exit")
    add("--lsp", action="store_true", help="serve an editor over standard input and output")

    codes: dict[str, Any] = {"action": "extend", "type": _comma_list, "metavar": "CODES"}
    patterns: dict[str, Any] = {**codes, "metavar": "PATTERNS"}
    add = parser.add_argument_group("rules").add_argument
    add("--select", **codes, help="report only these codes or prefixes, such as STL2,STL301")
    add("--extend-select", **codes, help="report these as well; STL904 finds unused suppressions")
    add("--ignore", "--extend-ignore", **codes, help="do not report these")
    add("--per-file-ignores", **{**codes, "metavar": "PATTERN:CODE"}, help="do not report a code in matching files")
    add("--torch-version", metavar="VERSION", help="the torch that the code runs on (default: what it declares)")

    add = parser.add_argument_group("files and configuration").add_argument
    add("--exclude", **patterns, help="skip these, in place of the configured `exclude`")
    add("--extend-exclude", **patterns, help="skip these as well")
    add("--stdin-filename", metavar="PATH", help="the file that standard input stands for")
    add("--config", metavar="FILE", help="use this TOML file in place of the nearest pyproject.toml")
    add("--isolated", action="store_true", help="use no configuration file and no declared torch requirement")

    add = parser.add_argument_group("output").add_argument
    formats = f"one of {', '.join(FORMATS)}; with --audit, html too"
    add("--output-format", choices=(*FORMATS, "html"), default="full", metavar="FORMAT", help=formats)
    add("--output-file", "-o", metavar="FILE", help="write the findings to this file")
    add("--audit", action="store_true", help="list every hand-off between streams, and what orders it")
    add("--timeline", action="store_true", help="draw each race, or each audited hand-off, as lanes")
    add("--statistics", action="store_true", help="print the number of findings of each rule")
    add("--quiet", "-q", action="store_true", help="print no summary and no progress")
    add("--exit-zero", action="store_true", help="exit with 0 even if there are findings")

    add = parser.add_argument_group("baseline").add_argument
    add("--baseline", metavar="FILE", help="report only findings that are not in this file; --baseline= reports all")
    add("--write-baseline", nargs="?", const=True, metavar="FILE", help="record all findings (default: as configured)")

    add = parser.add_argument_group("fixes").add_argument
    add("--fix", action="store_true", help="apply the fixes that cannot change behaviour")
    add("--unsafe-fixes", action="store_true", help="with --fix or --diff: also insert waits and the like")
    add("--diff", action="store_true", help="print the fixes as a diff and change no file")

    add = parser.add_argument_group(
        "confirmation",
        "These RUN THE LINTED CODE, on a GPU. Only the command line can turn them on:\n"
        "no configuration file, plugin or hook does.",
    ).add_argument
    add("--sanitize", metavar="COMMAND", help="run your tests or script once, and report the races in that run")
    add("--confirm", action="store_true", help="run each flagged snippet to see whether the bug happens")
    add("--confirm-with", metavar="COMMAND", help="confirm by running your own script or tests")
    add("--confirm-timeout", type=_seconds, metavar="SECONDS", help="the time limit for each finding")
    add("--repro-dir", metavar="DIR", help="save a standalone script for each confirmed finding")
    add("--python", metavar="PATH", help="the interpreter that has your torch (default: this one)")

    add = parser.add_argument_group("speed").add_argument
    add("--jobs", "-j", type=_job_count, metavar="N", help="worker processes (default: one per core)")
    add("--no-cache", "-n", action="store_true", help="neither read nor write the cache")
    add("--cache-dir", metavar="DIR", help="the cache's folder (default: .streamlint_cache in the project)")
    return parser


def _conflict(arguments: argparse.Namespace) -> str | None:
    def given(*flags: str) -> list[str]:
        return [flag for flag in flags if getattr(arguments, flag[2:].replace("-", "_")) not in (None, False)]

    if "-" in arguments.paths and len(arguments.paths) > 1:
        return "- cannot be combined with other paths"
    if arguments.stdin_filename is not None and arguments.paths != ["-"]:
        return "--stdin-filename needs - as the only path"
    if arguments.confirm and arguments.paths == ["-"]:
        return "--confirm needs files on disk, not standard input"
    if arguments.sanitize is not None and arguments.paths == ["-"]:
        return "--sanitize needs files on disk, not standard input"
    if arguments.sanitize is not None and not arguments.sanitize.strip():
        return "--sanitize needs a command"
    if not arguments.confirm and (flags := given("--confirm-timeout", "--repro-dir", "--python")):
        return f"{flags[0]} needs --confirm"
    if arguments.output_format == "html" and not arguments.audit:
        return "--output-format html needs --audit"
    if arguments.audit and arguments.output_format in ("sarif", "github"):
        return f"--audit cannot be written as {arguments.output_format}; choose from full, concise, json, html"
    exclusions = {
        "--audit": ("--statistics", "--fix", "--diff", "--write-baseline", "--confirm", "--sanitize", "--lsp"),
        "--config": ("--isolated",),
        "--write-baseline": ("--baseline", "--fix", "--diff", "--confirm"),
        "--diff": ("--confirm", "--statistics", "--output-file"),
        "--sanitize": ("--confirm-with", "--confirm", "--fix", "--diff", "--lsp"),
        "--lsp": ("--confirm", "--fix", "--diff", "--write-baseline"),
    }
    for flag, others in exclusions.items():
        if given(flag) and (clashes := given(*others)):
            return f"{flag} cannot be combined with {clashes[0]}"
    return None


def _comma_list(text: str) -> list[str]:
    """Splits at the commas that are not inside a pattern's braces."""
    return [item.strip() for item in re.split(r",(?![^{]*\})", text) if item.strip()]


def _job_count(text: str) -> int | None:
    if text in ("auto", "0"):
        return None
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of processes, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not {text!r}")
    return float(text)
