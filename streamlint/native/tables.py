"""What CUDA, its libraries and torch do with streams. HIP names are first respelled by `cuda_spelling`.

Argument positions and name patterns were checked against the headers of CUDA 13.0 (cuda_runtime_api.h, cuda.h, CUB,
Thrust), cuBLAS 13.1, cuDNN 9.24, cuFFT 12.0, cuRAND 10.4, cuSOLVER 12.0, cuSPARSE 12.6 and torch 2.13.
"""

import re
from typing import NamedTuple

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
NUMBER_TYPE = re.compile(r"u?int(?:\d+_t)?|long|short|unsigned|size_t|float|double|bool")
NUMBER_METHODS = frozenset({"numel", "size", "stride", "dim", "nbytes", "element_size"})
DATA_METHODS = frozenset({"data_ptr", "mutable_data_ptr", "const_data_ptr"})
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
NEW_STREAM_GETTERS = frozenset({"getStreamFromPool", "getStreamFromExternal"})
STREAM_SETTER = "setCurrentCUDAStream"
STREAM_GUARD = re.compile(r"(?:Optional)?(?:CUDA|HIP)?(?:Multi)?StreamGuard(?:MasqueradingAsCUDA)?")
STREAM_UNWRAPPERS = frozenset({"stream", "unwrap", "value"})

DEVICE_WAITS = frozenset({"cudaDeviceSynchronize", "cudaThreadSynchronize", "cuCtxSynchronize", "device_synchronize"})
STREAM_WAITS = frozenset({"cudaStreamSynchronize", "cuStreamSynchronize", "stream_synchronize"})
EVENT_WAITS = frozenset({"cudaStreamWaitEvent", "cuStreamWaitEvent", "block"})
"""The first argument is the stream that waits; `block` is at::cuda::CUDAEvent's."""
THROWING_CHECK = re.compile(r"TORCH_CHECK\w*|TORCH_INTERNAL_ASSERT|AT_(?:CHECK|ASSERTM?|ERROR)|C10_THROW_ERROR")
NEVER_RETURNS = re.compile(r"(?:std::)?(?:abort|exit|AT_ERROR|C10_THROW_ERROR)\(|(?:TORCH|AT)_\w+\(false[,)]")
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
}
KERNEL_LAUNCH = StreamArgument(3, True, ("0",))
"""Between <<< and >>>: grid, block, shared memory, stream."""
CONFIGURED_LAUNCHES = frozenset({"cudaLaunchKernelEx", "cudaLaunchKernelExC", "cuLaunchKernelEx"})


def _rows(algorithms: str, *positions: int) -> dict[str, tuple[int, ...]]:
    return dict.fromkeys(algorithms.split(), positions)


CUB_STREAM_POSITIONS = {
    "DeviceCopy": _rows("Batched", 6),
    "DeviceMemcpy": _rows("Batched", 6),
    "DeviceHistogram": _rows("HistogramEven MultiHistogramEven", 8, 10)
    | _rows("HistogramRange MultiHistogramRange", 7, 9),
    "DeviceMergeSort": _rows("SortKeys StableSortKeys", 5)
    | _rows("SortKeysCopy StableSortKeysCopy SortPairs StableSortPairs", 6)
    | _rows("SortPairsCopy", 8),
    "DevicePartition": _rows("Flagged", 7) | _rows("If", 7, 10),
    "DeviceRadixSort": _rows("SortKeys SortKeysDescending", 6, 7) | _rows("SortPairs SortPairsDescending", 7, 9),
    "DeviceReduce": _rows("Sum Min Max", 5)
    | _rows("ArgMin ArgMax", 5, 6)
    | _rows("Reduce", 7)
    | _rows("TransformReduce", 8)
    | _rows("ReduceByKey", 9),
    "DeviceRunLengthEncode": _rows("Encode NonTrivialRuns", 7),
    "DeviceScan": _rows("ExclusiveSum InclusiveSum", 4, 5)
    | _rows("InclusiveScan", 5, 6)
    | _rows("ExclusiveScan", 6, 7)
    | _rows("ExclusiveSumByKey InclusiveSumByKey InclusiveScanInit", 7)
    | _rows("InclusiveScanByKey", 8)
    | _rows("ExclusiveScanByKey", 9),
    "DeviceSegmentedRadixSort": _rows("SortKeys SortKeysDescending", 9, 10)
    | _rows("SortPairs SortPairsDescending", 10, 12),
    "DeviceSegmentedReduce": _rows("Sum Min Max ArgMin ArgMax", 7) | _rows("Reduce", 9),
    "DeviceSegmentedSort": _rows("SortKeys SortKeysDescending StableSortKeys StableSortKeysDescending", 7, 8)
    | _rows("SortPairs SortPairsDescending StableSortPairs StableSortPairsDescending", 8, 10),
    "DeviceSelect": _rows("Flagged If", 6, 7) | _rows("FlaggedIf", 7, 8) | _rows("Unique", 6) | _rows("UniqueByKey", 8),
}
"""Where each overload takes its stream. A null first argument only asks for the size of the scratch space."""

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


def cuda_spelling(name: str) -> str:
    """The CUDA name of a HIP one, less any version suffix."""
    name = _HIP_PREFIX.sub(lambda match: f"cu{match[1] or 'da'}", _VARIANT.sub("", name))
    return name.replace("HIP", "CUDA")
