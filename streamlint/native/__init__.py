"""Finds stream bugs in C++ and CUDA sources. Importing this package loads nothing else."""

from itertools import product


def _in_any_case(*suffixes: str) -> tuple[str, ...]:
    return tuple("." + "".join(case) for s in suffixes for case in product(*zip(s[1:], s[1:].upper(), strict=True)))


SUFFIXES = _in_any_case(".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")
HEADER_SUFFIXES = _in_any_case(".cuh", ".h", ".hpp")
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def may_matter(path: str, data: bytes) -> bool:
    """False if a byte search shows that the file can have no finding."""
    # A source file may also launch through the macros and helpers of its headers.
    if data.startswith(UTF16_MARKS) or (b"include" in data and not path.endswith(HEADER_SUFFIXES)):
        return True
    from streamlint.native.search import does_work

    return does_work(data.decode("latin-1")) or (b"tream" in data and not path.endswith(HEADER_SUFFIXES))
