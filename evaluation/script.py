"""What the evaluation scripts share: their arguments, errors and label tables."""

import argparse
import csv
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

LABELS = Path(__file__).resolve().with_name("labels")

Row = dict[str, str]


class EvaluationError(Exception):
    pass


def parser_for(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def run(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except EvaluationError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def read_table(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""))


def share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.0%})" if whole else "0/0"
