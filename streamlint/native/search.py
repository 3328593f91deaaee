"""The text search that keeps most files from being parsed."""

import re
from functools import lru_cache

from streamlint.native.tables import THRUST_ALGORITHM, TORCH_MACRO_PREFIXES

_CUTLASS = r"::(?:device::|Arguments\b)"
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
        r"Stream(?:FromPool|Create)",
        r"enqueueV\d",
        r"can_implement",
        _CUTLASS,
    )
)
KEYWORDS = frozenset(
    "alignas auto bool char class const constexpr decltype default delete double final float if int long "  # noqa: SIM905
    "namespace noexcept operator private protected public return sizeof static static_assert static_cast std struct "
    "template typename unsigned using void".split()
)
_TELLING_WORD = re.compile(
    r"(?i:stream|synchroniz|handle)|^(?:<<<|thrust|cub|hipcub)$|^(?:cuda|cu|hip)(?:Drv)?(?:Mem|\w{0,6}Launch)"
    r"|^(?:cu|hip)(?:blas|dnn|fft|sparse|solver|rand)[A-Z]|^rocblas_|^enqueueV\d|^can_implement$|^Device[A-Z]"
)
_TEXT_STREAM = re.compile(r"(?:basic_)?(?:[io]{1,2}f?|f|[io]?string)stream|streamsize|streambuf")
_TORCH_MARKS = ("torch/", "torch::", "ATen/", "c10", "THC/", "caffe2/", *TORCH_MACRO_PREFIXES)
_AT_NAMESPACE = re.compile(r"at(?<!\wat)\s*::")
_STREAM_WORDS = ("Stream", "CUstream", "andle_t")


def does_work(text: str) -> bool:
    """True if the text may launch work, use a library handle or switch the stream."""
    return any(pattern.search(text) for pattern in _WORK)


def names_streams(text: str) -> bool:
    return any(word in text for word in _STREAM_WORDS)


def may_use_torch(text: str) -> bool:
    return any(mark in text for mark in _TORCH_MARKS) or _AT_NAMESPACE.search(text) is not None


def launches(code: str) -> bool:
    """True for the launches that no single word shows."""
    return _WORK[0].search(code) is not None or _WORK[-1].search(code) is not None


@lru_cache(maxsize=1 << 16)
def is_telling(word: str) -> bool:
    """True if code that has this word may touch streams or handles."""
    return _TELLING_WORD.search(word) is not None and not _TEXT_STREAM.fullmatch(word)
