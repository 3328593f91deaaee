"""Works out the settings that hold in each folder."""

from __future__ import annotations

import os
from collections.abc import Sequence

from streamlint.config.patterns import Patterns, ancestors, is_inside
from streamlint.config.selection import Layer, Selection
from streamlint.config.settings import Settings
from streamlint.config.toml_file import read_named_config, read_pyproject
from streamlint.options import AnalysisOptions

NO_SHORTCUTS_VARIABLE = "STREAMLINT_NO_SHORTCUTS"


class Config:
    """The flags laid over one configuration file. Its patterns are relative to `bases`; the flags' to `cwd`.

    The last of `bases` is the file's own folder.
    """

    def __init__(self, flags: Settings, configured: Settings, bases: Sequence[str], cwd: str) -> None:
        self.root = bases[0]
        self.options = AnalysisOptions(
            torch_version=flags._torch_version or configured._torch_version,
            wrappers=tuple(sorted({**configured._wrappers, **flags._wrappers}.items())),
            shortcuts=not os.environ.get(NO_SHORTCUTS_VARIABLE),
            audit=flags._audit,
        )
        self._selection = Selection(tuple(Layer(s._select, s._extend_select, s._ignore) for s in (configured, flags)))

        baseline, folder = (configured._baseline, bases[-1]) if flags._baseline is None else (flags._baseline, cwd)
        self.baseline = os.path.normpath(os.path.join(folder, baseline)) if baseline else None

        from_flags = (flags._exclude or ()) + flags._extend_exclude
        from_file = configured._extend_exclude + ((configured._exclude or ()) if flags._exclude is None else ())
        sources = [(from_flags, cwd), *((from_file, base) for base in bases)]
        self.excludes = [Patterns(globs, base) for globs, base in sources if globs]

        table = configured._per_file_ignores or {}
        if flags._per_file_ignores is not None:
            table, bases = flags._per_file_ignores, [cwd]
        self._per_file = [
            ([Patterns([glob.removeprefix("!")], base) for base in bases], glob.startswith("!"), codes)
            for glob, codes in table.items()
        ]

    def selection(self, path: str) -> Selection:
        """The rules that are on for an absolute path."""
        if not self._per_file:
            return self._selection
        ignored = tuple(
            code
            for patterns, negated, codes in self._per_file
            if any(pattern.covers(path) for pattern in patterns) != negated
            for code in codes
        )
        return Selection((*self._selection.layers, Layer(ignore=ignored))) if ignored else self._selection


class Resolver:
    """Finds each folder's Config, reading every file once. All paths given to it are absolute."""

    def __init__(self, flags: Settings) -> None:
        self.cwd = os.getcwd()
        self._flags = flags
        self._configs: dict[str, Config] = {}
        self._declared: dict[str, tuple[int, ...] | None] = {}
        self._searches = flags._config is None and not flags._isolated
        if flags._config is None:
            self._fallback = Config(flags, Settings(), [self.cwd], self.cwd)
        else:
            bases = list(dict.fromkeys([self.cwd, os.path.dirname(os.path.abspath(flags._config))]))
            self._fallback = Config(flags, read_named_config(flags._config), bases, self.cwd)

    def config(self, folder: str) -> Config:
        if not self._searches:
            return self._fallback
        if folder in self._configs:
            return self._configs[folder]
        passed, config = [], self._fallback
        for candidate in (folder, *ancestors(folder)):
            if candidate in self._configs:
                config = self._configs[candidate]
                break
            passed.append(candidate)
            if configured := read_pyproject(os.path.join(candidate, "pyproject.toml")):
                config = Config(self._flags, configured, [candidate], self.cwd)
                break
        self._configs.update(dict.fromkeys(passed, config))
        return config

    def is_excluded(self, path: str) -> bool:
        """Whether a named path is excluded, by its own project or by one that a walk from here would pass through."""
        passed = [folder for folder in ancestors(path) if folder == self.cwd or is_inside(folder, self.cwd)]
        own = path if os.path.isdir(path) else os.path.dirname(path)
        configs = (self.config(folder) for folder in reversed(passed or [own]))
        return any(patterns.covers(path) for config in configs for patterns in config.excludes)

    def analysis_options(self, folder: str) -> AnalysisOptions:
        """The folder's options, with the project's declared torch requirement where no version was set."""
        options = self.config(folder).options
        if options.torch_version is not None or self._flags._isolated:
            return options
        from streamlint.config.requirements import declared_torch_version

        return options._replace(torch_version=declared_torch_version(folder, self._declared))
