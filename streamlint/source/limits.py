"""How large and how deep code may be. docs/input.md states the same figures."""

MAX_FILE_BYTES = 5_000_000
MAX_FILE_TOKENS = 750_000
MAX_NOTEBOOK_BYTES = 100_000_000
MAX_STATEMENT_TOKENS = 300_000
"""In one function or top-level statement, which is what libcst is given at a time."""
TOKENS_PER_LINE = 3
"""What the end of a line or a `;` counts for, since a statement costs the parsers as much as that many tokens."""
MAX_BRACKET_DEPTH = 200
MAX_INDENT_DEPTH = 100
MAX_CHAIN_LENGTH = 10_000
"""Operators, attributes and calls in one chain, `elif` branches in one statement, or fields in an f-string."""
