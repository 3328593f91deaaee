"""Where the libraries take their streams, as their headers declare it."""

import pytest
from native_support import TORCH, fixed, lint

# The number of arguments in front of the stream.
COPIES = {
    "cuMemcpy2DAsync": 1,
    "cuMemcpy2DAsync_v2": 1,
    "cuMemcpy3DAsync": 1,
    "cuMemcpy3DPeerAsync": 1,
    "cuMemcpyPeerAsync": 5,
    "cuMemcpyHtoAAsync": 4,
    "cuMemcpyAtoHAsync": 4,
    "cuMemsetD2D8Async": 5,
    "cuMemsetD2D16Async": 5,
    "cuMemsetD2D32Async": 5,
    "cuMemcpyBatchAsync": 8,
    "cuMemcpy3DBatchAsync": 3,
    "cudaMemcpyBatchAsync": 7,
    "cudaMemcpy3DBatchAsync": 4,
    "cudaMemcpyToArrayAsync": 6,
    "cudaMemcpyFromArrayAsync": 6,
    "hipMemsetD32Async": 3,
    "hipDrvMemcpy3DAsync": 1,
}
# The arguments after the scratch space and in front of the stream: `p` is a pointer and `n` a number.
ALGORITHMS = {
    "DeviceAdjacentDifference::SubtractRightCopy": "p, p, n, Op{}",
    "DeviceCopy::Batched": "p, p, p, n",
    "DeviceFind::LowerBound": "p, n, p, n, p, Op{}",
    "DeviceFor::ForEach": "p, p, Op{}",
    "DeviceHistogram::HistogramEven": "p, p, n, n, n, n",
    "DeviceMemcpy::Batched": "p, p, p, n",
    "DeviceMerge::MergeKeys": "p, n, p, n, p, Op{}",
    "DeviceMergeSort::SortPairs": "p, p, n, Op{}",
    "DevicePartition::Flagged": "p, p, p, p, n",
    "DeviceRadixSort::SortPairs": "p, p, p, p, n, n, n",
    "DeviceReduce::ArgMax": "p, p, p, n",
    "DeviceRunLengthEncode::Encode": "p, p, p, p, n",
    "DeviceScan::ExclusiveSumByKey": "p, p, p, n, Op{}",
    "DeviceSegmentedRadixSort::SortKeys": "p, p, n, n, p, p, n, n",
    "DeviceSegmentedReduce::Max": "p, p, n, n",
    "DeviceSegmentedScan::InclusiveSegmentedSum": "p, p, p, p, n",
    "DeviceSegmentedSort::SortKeys": "p, p, n, n, p, p",
    "DeviceSelect::UniqueByKey": "p, p, p, p, p, n",
    "DeviceSpmv::CsrMV": "p, p, p, p, p, n, n, n",
    "DeviceTopK::MaxKeys": "p, p, n, n",
    "DeviceTransform::Transform": "p, p, n, Op{}",
}


def program(call):
    return f"{TORCH}void f(void* scratch, size_t bytes, int* p, int n, cudaStream_t s) {{ {call}; }}"


@pytest.mark.parametrize(("name", "count"), COPIES.items())
def test_a_copy_on_the_null_stream(name, count):
    null, given = (program(f"{name}({'0, ' * count}{stream})") for stream in ("0", "s"))
    assert fixed(null, lint(null)) == given
    assert lint(given) == []


@pytest.mark.parametrize("scratch", ["scratch, bytes, ", ""])
@pytest.mark.parametrize(("name", "arguments"), ALGORITHMS.items())
def test_an_algorithm_gets_its_stream_once(name, arguments, scratch):
    omitted, given = (program(f"cub::{name}({scratch}{arguments}{stream})") for stream in ("", ", s"))
    [found] = lint(omitted)
    assert fixed(omitted, [found]) == given or not (scratch or found.fix.edits)
    assert lint(given) == []


@pytest.mark.parametrize(
    "call",
    [
        "DeviceRadixSort::SortPairs(scratch, bytes, p, p, p, p, n)",
        "DeviceRadixSort::SortKeys(scratch, bytes, p, p, n, 0)",
        "DeviceScan::InclusiveSumByKey(scratch, bytes, p, p, p, n)",
    ],
)
def test_no_edit_where_an_optional_argument_stands_before_the_stream(call):
    [found] = lint(program(f"cub::{call}"))
    assert not found.fix.edits
