"""Tells whether an edit broke a file's syntax."""

from __future__ import annotations

from collections import Counter

from streamlint.report.document import language_of
from streamlint.source.text import SourceError, decode


def count_syntax_errors(path: str, data: bytes) -> int:
    """A rough count, for comparing a file before and after: valid C++ can have some, through macros."""
    language = language_of(path)
    if language == "native":
        return _native_errors(path, data)
    from streamlint.source.stack import run_with_deep_stack
    from streamlint.source.syntax import check_syntax

    try:
        if language == "notebook":
            from streamlint.source.notebook import read_notebook

            return len(read_notebook(data).errors)
        text = decode(data)
        run_with_deep_stack(lambda: check_syntax(text))
    except SourceError:
        return 1
    return 0


def _native_errors(path: str, data: bytes) -> int:
    import tree_sitter_cuda
    from tree_sitter import Language, Parser

    from streamlint.native import text

    source = text.SourceFile(path, text.decode(data))
    marks = Counter(token.text for token in source.tokens(0, len(source.text)))
    unpaired = sum(abs(marks[opening] - marks[closing]) for opening, closing in ("()", "[]", "{}"))
    tree = Parser(Language(tree_sitter_cuda.language())).parse(source.text.encode("utf-8", "replace"))
    return unpaired + tree.root_node.has_error
