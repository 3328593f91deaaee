"""What CUDA, its libraries and torch do with streams. HIP names are first respelled by `cuda_spelling`.

Argument positions and name patterns were checked against the headers of CUDA 13.0 (cuda_runtime_api.h, cuda.h, CUB,
Thrust), CCCL 3.6, CUTLASS 4.5, cuBLAS 13.1, cuDNN 9.24, cuFFT 12.0, cuRAND 10.4, cuSOLVER 12.0, cuSPARSE 12.6 and
torch 2.13.
"""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

TORCH_HEADER = re.compile(r"(?:torch|ATen|c10|THC|caffe2)/")
TORCH_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]*[<\"]" + TORCH_HEADER.pattern, re.MULTILINE)
TENSOR_ABI_WORDS = frozenset({"tvm", "ffi", "TensorView"})
"""Kernels written for TVM FFI take torch's tensors without including torch."""
TORCH_MACRO_PREFIXES = ("TORCH_CHECK", "TORCH_LIBRARY", "AT_DISPATCH_", "C10_CUDA_")
TORCH_NAMESPACES = frozenset({"at", "torch", "c10"})
FOREIGN_HEADER = re.compile(r"(?:torch|ATen|c10|THC|caffe2|cub|thrust|cuda|cutlass|cute|hip|pybind11|boost|sys)/")
"""Headers that are never read: the tables stand in for them."""
FOREIGN_NAMESPACES = TORCH_NAMESPACES | {"std", "thrust", "cub", "hipcub", "py", "pybind11"}
DEVICE_QUALIFIERS = frozenset(
    {"__global__", "__device__", "C10_DEVICE", "C10_HOST_DEVICE", "CUTLASS_DEVICE", "CUTLASS_GLOBAL", "GPU_LAMBDA"}
)

STREAM_TYPES = frozenset({"cudaStream_t", "CUstream", "CUDAStream", "hipStream_t", "HIPStream", "CUstream_st"})
RAW_STREAM_TYPES = frozenset({"void", "uintptr_t", "intptr_t"})
"""What a stream is cast to where it crosses a language border."""
CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast", "move", "forward", "ref"})
FACTORIES = frozenset({"make_unique", "make_shared", "make_intrusive"})
NUMBER_TYPE = re.compile(r"u?int(?:\d+_t)?|long|short|unsigned|size_t|float|double|bool")
NUMBER_METHODS = frozenset({"numel", "size", "stride", "dim", "nbytes", "element_size"})
DATA_METHODS = frozenset({"data_ptr", "mutable_data_ptr", "const_data_ptr"})
TENSOR_ACCESSOR = re.compile(r"data|(?:generic_)?packed_accessor(?:32|64)?")
OPERATOR_NAMESPACES = (("at",), ("torch",), ("at", "native"))
NO_OPERATOR = re.compile(
    r"[A-Z]\w*|(?:is|check|get|set|to)[_A-Z]\w*|\w*(?:device|type|seed|parallel|grad)\w*|from_blob|make_\w+|save|load"
)
"""What those namespaces hold besides operators."""
TENSOR_VIEW = re.compile(
    r"(?:view|reshape|expand)(?:_as)?|(?:un)?squeeze_?|transpose_?|t_?|permute|slice|narrow|select|flatten|detach_?"
    r"|contiguous|as_strided_?|alias|(?:resize|set|requires_grad)_"
)
"""They launch nothing, or only for some layouts."""
TENSOR_OPERATION = re.compile(
    r"\w+_|add|sub|mul|div|neg|abs|exp|log|sqrt|pow|mm|bmm|addmm|matmul|sum|mean|norm|max|min|argmax|cumsum|clone"
    r"|relu|sigmoid|tanh|softmax|clamp|sort|topk|gather|scatter|index_select|masked_fill"
)
MODULE_CALL = "forward"
TENSOR_TRANSFERS = frozenset({"copy_", "to", "cuda"})
TENSOR_HOST_READS = frozenset({"item", "cpu"})
LAUNCH_CONFIG_TYPES = frozenset({"cudaLaunchConfig_t", "CUlaunchConfig", "hipLaunchConfig_t"})
LAUNCH_CONFIG_STREAM_FIELDS = ("stream", "hStream")
LAUNCH_CONFIG_STREAM_POSITION = 3
"""In cudaLaunchConfig_t: gridDim, blockDim, dynamicSmemBytes, stream."""

# cudaStreamDefault is a creation flag, but its value 0 is accepted as a stream. The per-thread stream is not ordered
# with torch's current stream either.
DEFAULT_STREAM_NAMES = frozenset(
    {"cudaStreamDefault", "cudaStreamLegacy", "cudaStreamPerThread", "CU_STREAM_LEGACY", "CU_STREAM_PER_THREAD"}
)
CURRENT_STREAM_GETTERS = frozenset({"getCurrentCUDAStream", "THCState_getCurrentStream"})
DEFAULT_STREAM_GETTER = "getDefaultCUDAStream"
EXTERNAL_STREAM_GETTER = "getStreamFromExternal"
STREAM_MAKER = re.compile(r"getStreamFromPool|cu(?:da)?StreamCreate(?:WithFlags|WithPriority)?")
STREAM_WRAPPERS = frozenset({"stream_ref", "env", "prop"})
"""In libcu++: what CUB takes in place of a stream."""
STREAM_SETTER = "setCurrentCUDAStream"
STREAM_GUARD = re.compile(r"(?:Optional)?(?:CUDA|HIP)?(?:Multi)?StreamGuard(?:MasqueradingAsCUDA)?")
STREAM_PROPERTIES = frozenset({"device", "device_index", "device_type", "priority"})
STREAM_UNWRAPPERS = frozenset({"stream", "unwrap", "value"})

DEVICE_WAITS = frozenset({"cudaDeviceSynchronize", "cudaThreadSynchronize", "cuCtxSynchronize", "device_synchronize"})
STREAM_WAITS = frozenset({"cudaStreamSynchronize", "cuStreamSynchronize", "stream_synchronize"})
EVENT_WAITS = frozenset({"cudaStreamWaitEvent", "cuStreamWaitEvent", "block"})
"""The first argument is the stream that waits; `block` is at::cuda::CUDAEvent's."""
EVENT_RECORDS = re.compile(r"cu(?:da)?EventRecord(?:WithFlags)?")
HOST_POLLS = re.compile(r"cu(?:da)?(?:Event(?:Synchronize|Query)|StreamQuery)")
"""The host waits for the first argument, or asks in order to."""
IMPLICIT_DEVICE_WAITS = frozenset({"cudaFree", "cudaFreeHost", "cuMemFree"})
STREAM_BOOKKEEPING = re.compile(
    r"cu(?:da)?(?:Stream|Event)(?:Destroy|Create\w*|Get\w+)|cuda(?:Malloc|Free)Async|record_?[sS]tream"
)
"""They take a stream or an event, and order nothing."""
MAY_ORDER_STREAMS = re.compile(r"(?i:(?<!a)sync|wait|barrier|fence|capture)")
"""Functions out of view that may wait for a stream without being given it, or take it into a graph."""
THROWING_CHECK = re.compile(r"TORCH_CHECK\w*|TORCH_INTERNAL_ASSERT|AT_(?:CHECK|ASSERTM?|ERROR)|C10_THROW_ERROR")
NEVER_RETURNS = re.compile(
    r"(?:std::)?(?:abort|exit|quick_exit|_Exit|AT_ERROR|C10_THROW_ERROR|__builtin_unreachable)\("
    r"|std::(?:terminate|unreachable)\(|(?:TORCH_(?:CHECK\w*|INTERNAL_ASSERT)|AT_(?:CHECK|ASSERTM?))\((?:false|0)[,)]"
)
BINDING_METHODS = frozenset({"def", "def_static", "impl", "op"})
"""They hand a function to Python."""
STATUS_CHECK = re.compile(r"CUDA|HIP|CUBLAS|CUDNN|NCCL", re.IGNORECASE)
"""Macros that throw only once the device has failed, when the current stream no longer matters."""
THREAD_STARTERS = frozenset({"thread", "jthread", "async", "pthread_create"})
NO_WORK_NAME = re.compile(
    r"(?i:sync|wait|event|record|creat|destroy|init|alloc|free|guard|stream|size|query)|^(?:[sg]et|[SG]et|is|can)[_A-Z]"
)
"""Functions out of view that take a stream for some other purpose than launching on it."""


class StreamArgument(NamedTuple):
    position: int
    """Negative if it counts from the end."""
    optional: bool = False
    skipped_defaults: tuple[str, ...] = ()
    """The defaults of the optional arguments just before the stream."""


STREAM_ARGUMENTS = {
    "cudaLaunchKernel": StreamArgument(5, True, ("0",)),
    "cudaLaunchCooperativeKernel": StreamArgument(5, True, ("0",)),
    "cudaGraphLaunch": StreamArgument(1),
    "cudaMemcpyAsync": StreamArgument(4, True),
    "cudaMemcpy2DAsync": StreamArgument(7, True),
    "cudaMemcpy3DAsync": StreamArgument(1, True),
    "cudaMemcpyPeerAsync": StreamArgument(5, True),
    "cudaMemcpy3DPeerAsync": StreamArgument(1, True),
    "cudaMemcpy2DToArrayAsync": StreamArgument(8, True),
    "cudaMemcpy2DFromArrayAsync": StreamArgument(8, True),
    "cudaMemcpyToArrayAsync": StreamArgument(6, True),
    "cudaMemcpyFromArrayAsync": StreamArgument(6, True),
    # CUDA 13 dropped an argument from each batch copy.
    "cudaMemcpyBatchAsync": StreamArgument(-1),
    "cudaMemcpy3DBatchAsync": StreamArgument(-1),
    "cuMemcpyBatchAsync": StreamArgument(-1),
    "cuMemcpy3DBatchAsync": StreamArgument(-1),
    "cudaMemcpyToSymbolAsync": StreamArgument(5, True, ("0", "cudaMemcpyHostToDevice")),
    "cudaMemcpyFromSymbolAsync": StreamArgument(5, True, ("0", "cudaMemcpyDeviceToHost")),
    "cudaMemsetAsync": StreamArgument(3, True),
    "cudaMemset2DAsync": StreamArgument(5, True),
    "cudaMemset3DAsync": StreamArgument(3, True),
    "cuLaunchKernel": StreamArgument(8),
    "cuLaunchCooperativeKernel": StreamArgument(8),
    "cuGraphLaunch": StreamArgument(1),
    "cuMemcpyAsync": StreamArgument(3),
    "cuMemcpyDtoDAsync": StreamArgument(3),
    "cuMemcpyDtoHAsync": StreamArgument(3),
    "cuMemcpyHtoDAsync": StreamArgument(3),
    "cuMemcpyHtoAAsync": StreamArgument(4),
    "cuMemcpyAtoHAsync": StreamArgument(4),
    "cuMemcpyPeerAsync": StreamArgument(5),
    "cuMemcpy2DAsync": StreamArgument(1),
    "cuMemcpy3DAsync": StreamArgument(1),
    "cuMemcpy3DPeerAsync": StreamArgument(1),
    "cuMemsetD2D8Async": StreamArgument(5),
    "cuMemsetD2D16Async": StreamArgument(5),
    "cuMemsetD2D32Async": StreamArgument(5),
    "cuMemsetD8Async": StreamArgument(3),
    "cuMemsetD16Async": StreamArgument(3),
    "cuMemsetD32Async": StreamArgument(3),
    # HIP only, as `cuda_spelling` leaves them.
    "cudaLaunchKernelGGL": StreamArgument(4),
    "cudaExtLaunchKernelGGL": StreamArgument(4),
    "cudaModuleLaunchKernel": StreamArgument(8),
    "cudaMemcpyDtoDAsync": StreamArgument(3),
    "cudaMemcpyDtoHAsync": StreamArgument(3),
    "cudaMemcpyHtoDAsync": StreamArgument(3),
    "cudaMemcpyHtoAAsync": StreamArgument(4),
    "cudaMemcpyAtoHAsync": StreamArgument(4),
    "cudaMemcpyParam2DAsync": StreamArgument(1, True),
    "cudaDrvMemcpy3DAsync": StreamArgument(1),
    "cudaMemsetD8Async": StreamArgument(3, True),
    "cudaMemsetD16Async": StreamArgument(3, True),
    "cudaMemsetD32Async": StreamArgument(3, True),
}
CUTLASS_RUNS = {
    "stream": StreamArgument(0, True),
    "Params": StreamArgument(1, True),
    "Arguments": StreamArgument(2, True, ("nullptr",)),
}
"""The overloads of an operator's `run` and `operator()`, by their first parameter."""
CUTLASS_PREPARATIONS = frozenset({"can_implement", "get_workspace_size", "initialize", "update"})
ENGINE_STREAM_POSITIONS = {"enqueueV2": 1, "enqueueV3": 0}
"""The methods of TensorRT's IExecutionContext."""
KERNEL_LAUNCH = StreamArgument(3, True, ("0",))
"""Between <<< and >>>: grid, block, shared memory, stream."""
CONFIGURED_LAUNCHES = frozenset({"cudaLaunchKernelEx", "cudaLaunchKernelExC", "cuLaunchKernelEx"})


class CubOverload(NamedTuple):
    required: int
    """How many arguments it needs."""
    stream: int
    """The position of its last parameter, an optional stream or environment."""


def _rows(algorithms: str, *overloads: int | tuple[int, int]) -> dict[str, tuple[CubOverload, ...]]:
    """One number stands for an overload whose only optional parameter is the stream."""
    pairs = ((each, each) if isinstance(each, int) else each for each in overloads)
    return dict.fromkeys(algorithms.split(), tuple(CubOverload(*pair) for pair in pairs))


CUB_OVERLOADS = {
    "DeviceAdjacentDifference": _rows("SubtractLeft SubtractRight", (4, 5))
    | _rows("SubtractLeftCopy SubtractRightCopy", (5, 6)),
    "DeviceBatchedTopK": _rows("MaxKeys MinKeys", 7) | _rows("MaxPairs MinPairs", 9),
    "DeviceCopy": _rows("Batched", 6) | _rows("Copy", 4),
    "DeviceFind": _rows("FindIf", 6) | _rows("LowerBound UpperBound LowerBoundSortedValues UpperBoundSortedValues", 8),
    "DeviceFor": _rows("Bulk ForEachInExtents ForEachInLayout", 4)
    | _rows("ForEach ForEachN ForEachCopy ForEachCopyN", 5),
    "DeviceHistogram": _rows("HistogramEven MultiHistogramEven", 8, 10)
    | _rows("HistogramRange MultiHistogramRange", 7, 9),
    "DeviceMemcpy": _rows("Batched", 6),
    "DeviceMerge": _rows("MergeKeys", (7, 8)) | _rows("MergePairs", (10, 11)),
    "DeviceMergeSort": _rows("SortKeys StableSortKeys", 5)
    | _rows("SortKeysCopy StableSortKeysCopy SortPairs StableSortPairs", 6)
    | _rows("SortPairsCopy", 8),
    "DevicePartition": _rows("Flagged", 7) | _rows("If", 7, 10),
    "DeviceRadixSort": _rows("SortKeys SortKeysDescending", (4, 6), (5, 7), 5, 6, 7, 8)
    | _rows("SortPairs SortPairsDescending", (5, 7), (7, 9), 6, 8, 10),
    "DeviceReduce": _rows("Sum Min Max", 5)
    | _rows("ArgMin ArgMax", 5, 6, 7)
    | _rows("Reduce", 7)
    | _rows("TransformReduce", 8)
    | _rows("ReduceByKey", 9),
    "DeviceRunLengthEncode": _rows("Encode NonTrivialRuns", 7),
    "DeviceScan": _rows("ExclusiveSum InclusiveSum", 4, 5)
    | _rows("InclusiveScan", 5, 6)
    | _rows("ExclusiveScan", 6, 7)
    | _rows("InclusiveScanInit", 7)
    | _rows("ExclusiveSumByKey InclusiveSumByKey", (6, 7))
    | _rows("InclusiveScanByKey", (7, 8))
    | _rows("ExclusiveScanByKey", (8, 9)),
    "DeviceSegmentedRadixSort": _rows("SortKeys SortKeysDescending", (7, 9), (8, 10))
    | _rows("SortPairs SortPairsDescending", (8, 10), (10, 12)),
    "DeviceSegmentedReduce": _rows("Sum Min Max ArgMin ArgMax", 6, 7) | _rows("Reduce", 8, 9),
    "DeviceSegmentedScan": _rows("ExclusiveSegmentedSum InclusiveSegmentedSum", 7, 8)
    | _rows("InclusiveSegmentedScan", 8, 9)
    | _rows("ExclusiveSegmentedScan InclusiveSegmentedScanInit", 9, 10),
    "DeviceSegmentedSort": _rows("SortKeys SortKeysDescending StableSortKeys StableSortKeysDescending", 7, 8)
    | _rows("SortPairs SortPairsDescending StableSortPairs StableSortPairsDescending", 8, 10),
    "DeviceSelect": _rows("Flagged If", 6, 7)
    | _rows("FlaggedIf", 7, 8)
    | _rows("Unique", 5, 6, 7)
    | _rows("UniqueByKey", 8, 9),
    "DeviceSpmv": _rows("CsrMV", 10),
    "DeviceTopK": _rows("MaxKeys MinKeys", 6, 7) | _rows("MaxPairs MinPairs", 8, 9),
    "DeviceTransform": _rows("Transform TransformStableArgumentAddresses", 6)
    | _rows("Generate Fill", 5)
    | _rows("TransformIf", 7),
}
"""The overloads that take scratch space. A null first argument only asks for its size."""

THRUST_ALGORITHM = re.compile(
    r"(?:stable_)?(?:sort|partition)(?:_by_key|_copy|_point)?|(?:transform_)?(?:in|ex)clusive_scan(?:_by_key)?"
    r"|(?:transform_)?reduce(?:_by_key)?|(?:uninitialized_)?(?:copy|fill)(?:_n|_if)?|(?:for_each|generate)(?:_n)?"
    r"|(?:transform|gather|scatter|count|find)(?:_if|_if_not)?|(?:remove|replace|reverse|shuffle)(?:_copy)?(?:_if)?"
    r"|unique(?:_by_key)?(?:_copy|_count)?|(?:min|max|minmax)_element|(?:lower|upper)_bound|(?:all|any|none)_of"
    r"|(?:merge|set_(?:union|intersection|(?:symmetric_)?difference))(?:_by_key)?|is_(?:partitioned|sorted(?:_until)?)"
    r"|adjacent_difference|binary_search|equal(?:_range)?|inner_product|mismatch|sequence|swap_ranges|tabulate"
)
THRUST_DEVICE_POLICIES = frozenset({"device", "par", "par_nosync"})
THRUST_HOST_SYSTEMS = frozenset({"cpp", "omp", "tbb"})
THRUST_DEVICE_RANGES = frozenset({"device_ptr", "device_vector", "device_pointer_cast"})


class Library(NamedTuple):
    title: str
    prefix: str
    create: str
    """The pattern of the calls, less the prefix, whose first argument receives a new handle."""
    work: str
    """The pattern of those that launch work on the handle that is their first argument."""
    bind: str = "SetStream"


_NO_QUERY = r"(?!Create|Destroy|[GS]et[A-Z]|\w*(?:_bufferSize|BufferInfo|Host$|Get[A-Z]|_numericBoost|_createPlan))"
LIBRARIES = (
    Library("cuBLAS", "cublas", "Create", _NO_QUERY + r"(?!Lt|Xt|Logger|Migrate)[A-Z]\w+"),
    Library(
        "cuDNN",
        "cudnn",
        "Create",
        r"(?!Get|Find|Set[A-Z]\w*Desc)\w*(?:Forward|Backward)\w*|(?:Add|Op|Reduce|Scale|Set|Transform)Tensor(?:Ex)?"
        r"|(?:Backend|FusedOps)Execute|CTCLoss|Im2Col|TransformFilter|ReorderFilterAndBias",
    ),
    Library("cuFFT", "cufft", r"Create|Plan(?:[123]d|Many)", r"(?:Xt)?Exec\w*"),
    Library("cuRAND", "curand", "CreateGenerator", r"Generate(?!Seeds)\w*"),
    Library("cuSOLVER", "cusolverDn", "Create", _NO_QUERY + r"[A-Z]\w+"),
    Library("cuSOLVER", "cusolverSp", "Create", _NO_QUERY + r"[A-Z]\w+"),
    Library("cuSPARSE", "cusparse", "Create", _NO_QUERY + r"(?!Lt)[A-Z]\w+"),
    Library("rocBLAS", "rocblas_", "create_handle", r"(?!create|destroy|[gs]et_|is_|st[ao])[a-z]\w+", "set_stream"),
)
TORCH_HANDLES = {
    "getCurrentCUDABlasHandle": LIBRARIES[0],
    "getCudnnHandle": LIBRARIES[1],
    "getCurrentCUDASolverDnHandle": LIBRARIES[4],
    "getCurrentCUDASparseHandle": LIBRARIES[6],
}
"""Each binds torch's handle to the stream that is current at the call."""
HANDLE_TYPE = re.compile(r"(?:cu|hip|roc)\w+(?:Handle_t|Handle|Generator_t|_handle)")

_HIP_PREFIX = re.compile(r"^hip(?:(blas|dnn|fft|sparse|solver|rand)|(?=[A-Z]))")
_VARIANT = re.compile(r"(?:_v\d|_64|MasqueradingAsCUDA)+$")


@lru_cache(maxsize=1 << 16)
def cuda_spelling(name: str) -> str:
    """The CUDA name of a HIP one, less any version suffix."""
    name = _HIP_PREFIX.sub(lambda match: f"cu{match[1] or 'da'}", _VARIANT.sub("", name))
    return name.replace("HIP", "CUDA")


Role = Literal["create", "bind", "work", "query"]


@lru_cache(maxsize=4096)
def role_of(name: str) -> tuple[Library, Role] | None:
    for library in LIBRARIES:
        rest = name.removeprefix(library.prefix)
        if rest != name and (rest[:1].isupper() or library.prefix.endswith("_")):
            if rest == library.bind:
                return library, "bind"
            if re.fullmatch(library.create, rest):
                return library, "create"
            return library, "work" if re.fullmatch(library.work, rest) else "query"
    return None


@lru_cache(maxsize=1 << 16)
def changes_later_calls(word: str) -> bool:
    """True for a call that makes or binds a handle, or switches the stream."""
    name = cuda_spelling(word)
    found = role_of(name)
    return name == STREAM_SETTER or (found is not None and found[1] in ("create", "bind"))
