"""The text search that keeps most files from being parsed."""

import re

from streamlint.native.tables import THRUST_ALGORITHM

# Each pattern starts with a literal, which `re` finds much faster than any of several.
_WORK = tuple(
    re.compile(pattern)
    for pattern in (
        r"<< ?<",
        r"Mem(?:cpy\w{0,20}Async|set)",
        r"Launch(?:Kernel|Cooperative|(?<=GraphLaunch))",
        r"cu(?:b\s*::\s*Device|b;|(?:blas|dnn|fft|sparse|solver|rand)[A-Z]\w{0,80}\b(?<!_t))",
        r"hip(?:blas|dnn|fft|sparse|solver|rand)[A-Z]\w{0,80}\b(?<!_t)",
        r"rocblas_",
        rf"thrust\s*::\s*(?:{THRUST_ALGORITHM.pattern})\b",
        r"setCurrent(?:CUDA|HIP)Stream",
    )
)
_CALLED = re.compile(r"\b([A-Za-z_]\w*)\s*(?:<[\w\s,:]{0,200}>\s*)?\(")
_KEYWORDS = {"if", "for", "while", "switch", "return", "sizeof", "defined", "static_cast", "reinterpret_cast"}
_STREAM_PARAMETER = re.compile(r"(?:Stream_t|CUDAStream|HIPStream|CUstream)\b[\s\w&]{0,100}[,)=]")
_STREAM = re.compile("Stream|CUstream|[Hh]andle_t")


def does_work(text: str, start: int = 0, end: int | None = None) -> bool:
    """True if the text may launch work, use a library handle or switch the stream."""
    return any(pattern.search(text, start, len(text) if end is None else end) for pattern in _WORK)


def concerns_streams(text: str) -> bool:
    return _STREAM.search(text) is not None or does_work(text)


def called_names(text: str) -> set[str]:
    return set(_CALLED.findall(text)) - _KEYWORDS


def launching_names(text: str) -> set[str]:
    """More than the names of the text's functions and macros through which a caller may launch work."""
    if does_work(text):
        return called_names(text)
    heads = filter(_STREAM_PARAMETER.search, re.split("[;{}]", text))
    return {name for head in heads for name in called_names(head)}
