"""What torch's operator schemas say about each call. `tools/torch_schemas.py` writes the table."""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, cast

TABLE = Path(__file__).with_name("torch_operators.tsv")

Result = Literal["new", "view", "views", "self", "scalar", "none"]


class Operator(NamedTuple):
    """All overloads of one name, taken together."""

    result: Result
    """`view` may alias the first argument, `views` is a list of such, `self` is the first argument after a write."""
    writes: tuple[tuple[int, str], ...]
    """The position and keyword of each positional argument that is written."""
    outs: tuple[str, ...]
    """Keyword-only arguments that are written."""
    takes_tensor: bool
    """The first argument is a tensor, or a list of them."""
    is_method: bool
    is_function: bool
    is_random: bool
    has_dynamic_shape: bool
    """The result's shape or Python value depends on the elements."""


FLAGS = Operator._fields[3:]


@cache
def operator(name: str) -> Operator | None:
    """The operator that Python calls `name`, such as `add_`, `_foreach_add_`, or `solve` for `linalg.solve`."""
    row = _rows().get(name)
    if row is None:
        return None
    result, writes, outs, flags = (field.split() if field != "-" else [] for field in row.split("\t"))
    return Operator(
        cast(Result, result[0]),
        tuple((int(position), keyword) for position, keyword in (write.split(":") for write in writes)),
        tuple(outs),
        *(flag in flags for flag in FLAGS),
    )


@cache
def _rows() -> dict[str, str]:
    lines = TABLE.read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t", 1) for line in lines if not line.startswith("#"))
