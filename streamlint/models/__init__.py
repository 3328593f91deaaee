"""Tables that say what library calls do. Each table names the document or measurement behind it."""

import re
from functools import lru_cache


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Hint:
    """A pattern for names. The same few names are asked about again and again, so the answers are kept."""

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self.search = lru_cache(maxsize=4096)(re.compile(pattern, flags).search)
