"""The order of work: heavy files first, and one package in one worker, which then parses its imports once."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from streamlint.config.patterns import ancestors
from streamlint.runner.tasks import NATIVE, Task, language

BATCHES_PER_JOB = 12
# Less Python than this is quicker to analyse than a second worker is to start.
MIN_BATCH_WEIGHT = 20_000
NATIVE_SPEEDUP = 10


class Schedule:
    """Batches of neighbouring files, kept by package, the heaviest last."""

    def __init__(self, tasks: Sequence[Task], jobs: int) -> None:
        target = max(_weight(tasks) // (jobs * BATCHES_PER_JOB), MIN_BATCH_WEIGHT)
        self._batches: dict[str, list[list[Task]]] = {}
        packages: dict[str, str] = {}
        batch: list[Task] = []
        weight = 0
        for task in sorted(tasks, key=lambda task: (language(task.path) == NATIVE, task.path)):
            if not batch or weight + _weight([task]) > target:
                folder = os.path.dirname(task.path)
                if folder not in packages:
                    packages[folder] = _top_package(folder)
                batch, weight = [], 0
                self._batches.setdefault(packages[folder], []).append(batch)
            batch.append(task)
            weight += _weight([task])
        for batches in self._batches.values():
            batches.sort(key=_weight)

    def __len__(self) -> int:
        return sum(map(len, self._batches.values()))

    def take(self, previous: str | None, taken: Collection[str | None]) -> tuple[str, list[Task]]:
        """The next batch for a worker that last had the package `previous`, while others have those in `taken`."""
        package = previous
        if package is None or package not in self._batches:
            package = max(self._batches, key=lambda name: (name not in taken, sum(map(_weight, self._batches[name]))))
        batch = self._batches[package].pop()
        if not self._batches[package]:
            del self._batches[package]
        return package, batch

    def put_back(self, package: str, batch: list[Task]) -> None:
        self._batches.setdefault(package, []).append(batch)


def _weight(tasks: Sequence[Task]) -> int:
    return sum(task.size // NATIVE_SPEEDUP if language(task.path) == NATIVE else task.size for task in tasks)


def _top_package(folder: str) -> str:
    folder = os.path.abspath(folder)
    packages = [path for path in (folder, *ancestors(folder)) if os.path.exists(os.path.join(path, "__init__.py"))]
    return packages[-1] if packages else ""
