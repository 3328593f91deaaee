"""Finds stream bugs in C++ and CUDA sources. Importing this package loads nothing else."""

SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")
HEADER_SUFFIXES = (".cuh", ".h", ".hpp")
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")

# Every launch, library call and stream switch that a rule knows holds one of these.
_WORK = (
    b"<<<",
    b"<< <",
    b"Async",
    b"Launch",
    b"Memset",
    b"cub",
    b"thrust",
    b"cudnn",
    b"cufft",
    b"curand",
    b"cus",
    b"hip",
    b"rocblas",
    b"setCurrent",
)


def may_matter(path: str, data: bytes) -> bool:
    """False if a byte search shows that the file can have no finding."""
    if data.startswith(UTF16_MARKS):
        return True
    if not path.endswith(HEADER_SUFFIXES):
        # A source file may launch through the macros and helpers of its headers.
        return b"include" in data or b"tream" in data or any(word in data for word in _WORK)
    if not any(word in data for word in _WORK):
        return False
    from streamlint.native.tables import WORK_BYTES

    return WORK_BYTES.search(data) is not None
