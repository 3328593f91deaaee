"""Tensor functions and methods. Sources: the torch and torch.Tensor references, the "Tensor Views" page, and the
measurements of blocking calls in docs/stream-behaviour.md."""

import re

from streamlint.models import Hint, words
from streamlint.models.effects import Effect

VIEWS = words(
    "view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze squeeze_ unsqueeze_ transpose t "
    "transpose_ t_ permute movedim moveaxis swapaxes swapdims expand expand_as broadcast_to detach detach_ contiguous "
    "diagonal unfold view_as_real view_as_complex requires_grad_ untyped_storage storage _typed_storage to_local "
    "share_memory_ atleast_1d atleast_2d as_subclass"
)
SLICES = words("narrow select as_strided")
SPLITS = words("chunk split unbind tensor_split split_with_sizes hsplit vsplit")
VIEW_ATTRIBUTES = words("data T mT H mH real imag _local_tensor __cuda_array_interface__")
GRADIENT_ATTRIBUTES = words("grad main_grad")

METADATA_METHODS = words(
    "size dim ndimension numel nelement element_size stride storage_offset is_contiguous is_pinned get_device "
    "is_floating_point is_complex is_shared nbytes retain_grad is_tensor result_type"
)
METADATA_ATTRIBUTES = words(
    "shape dtype device ndim is_cuda is_cpu is_meta is_sparse is_leaf layout requires_grad nbytes itemsize grad_fn"
)
# Reading one of these shows that a value is a tensor.
TELLTALE_ATTRIBUTES = words("shape ndim is_cuda")

CREATORS = words(
    "empty zeros ones full rand randn randint randperm arange linspace logspace eye empty_strided hann_window"
)
LIKE_CREATORS = words(
    "empty_like zeros_like ones_like full_like rand_like randn_like randint_like new_empty new_zeros new_ones "
    "new_full new_empty_strided"
)
UNINITIALISED = words("empty empty_like new_empty empty_strided new_empty_strided")
RANDOM = words(
    "rand randn randint randperm rand_like randn_like randint_like normal bernoulli multinomial poisson dropout "
    "normal_ uniform_ bernoulli_ random_ exponential_ cauchy_ geometric_ log_normal_"
)

TO_PYTHON = words("item tolist equal allclose is_nonzero")
# The size of the result depends on the data, so the host has to wait for it.
BLOCKING = words(
    "nonzero argwhere unique unique_consecutive masked_select bincount repeat_interleave one_hot histc inverse"
)
MASK_RESULTS = words(
    "eq ne lt le gt ge bool isnan isinf isfinite isin logical_and logical_or logical_not logical_xor any all"
)
INDEX_RESULTS = words("arange argmax argmin argsort long int randint randperm nonzero topk sort max min searchsorted")
# These return several tensors, or do when given a dimension.
COMPUTE = words(
    "abs add addcdiv addcmul addmm all amax amin any argmax argmin argsort bfloat16 bmm bool byte ceil clamp clamp_max "
    "clamp_min clip clone cos cumprod cumsum div dot double eq erf exp flip float floor gather ge gt half index_add "
    "index_copy index_select int isfinite isinf isnan le lerp log log1p log_softmax logical_and logical_not logical_or "
    "logsumexp long lt masked_fill matmul max maximum mean median min minimum mm mul multinomial ne neg norm pow prod "
    "reciprocal relu repeat roll round rsqrt scatter scatter_add sigmoid sign sin softmax sort sqrt square std sub sum "
    "tanh tile topk tril triu type type_as var where"
)

# Strings, containers, modules and other objects have these too, so they do not show that a value is a tensor.
AMBIGUOUS_METHODS = words(
    "add sub sort split size select type storage flatten to cuda cpu half float bfloat16 double gather scatter clone "
    "detach log repeat max min all any norm equal expand requires_grad_ pin_memory where round tolist numpy dim"
)

METHODS = {
    **dict.fromkeys(COMPUTE, Effect.COMPUTE),
    **dict.fromkeys(VIEWS, Effect.VIEW),
    **dict.fromkeys(SLICES, Effect.SLICE),
    **dict.fromkeys(SPLITS, Effect.SPLIT),
    **dict.fromkeys(METADATA_METHODS, Effect.METADATA),
    **dict.fromkeys(LIKE_CREATORS, Effect.CREATE_LIKE),
    **dict.fromkeys(TO_PYTHON, Effect.TO_PYTHON),
    **dict.fromkeys(BLOCKING, Effect.BLOCKING_COMPUTE),
    **dict.fromkeys(("cuda", "xpu", "npu"), Effect.TO_DEVICE),
    "to": Effect.MOVE,
    "cpu": Effect.TO_HOST,
    "copy_": Effect.COPY,
    "numpy": Effect.HOST_VIEW,
    "pin_memory": Effect.PIN,
    "resize_": Effect.RESIZE,
    "_resize_": Effect.RESIZE,
    "set_": Effect.RESIZE,
    "data_ptr": Effect.POINTER,
    "new_tensor": Effect.FROM_HOST_DATA,
    "backward": Effect.BACKWARD,
}

FUNCTIONS = {
    **{f"torch.{name}": effect for name, effect in METHODS.items() if name not in ("cuda", "xpu", "npu", "cpu")},
    **{f"torch.{name}": Effect.CREATE for name in CREATORS},
    **{f"torch.{name}": Effect.FROM_HOST_DATA for name in ("tensor", "as_tensor", "asarray")},
    "torch.from_numpy": Effect.HOST_VIEW,
    "torch.frombuffer": Effect.HOST_VIEW,
    "torch.save": Effect.TO_PYTHON,
    "torch.testing.assert_close": Effect.TO_PYTHON,
    "torch._foreach_copy_": Effect.COPY,
    "torch.from_dlpack": Effect.VIEW,
    "torch.utils.dlpack.from_dlpack": Effect.VIEW,
    "torch.utils.dlpack.to_dlpack": Effect.VIEW,
    "torch._utils._flatten_dense_tensors": Effect.COMPUTE,
    "torch._utils._unflatten_dense_tensors": Effect.SPLIT,
    "torch.nn.functional.one_hot": Effect.BLOCKING_COMPUTE,
    "torch.nn.utils.clip_grad_norm_": Effect.INERT,
    "torch.compile": Effect.IDENTITY,
    "numpy.asarray": Effect.HOST_VIEW,
}

# Any other lower-case function of these modules computes on its tensor arguments.
COMPUTE_MODULES = words("torch torch.nn.functional torch.nn.init torch.linalg torch.fft torch.special")
NOT_COMPUTE = re.compile(
    r"(is|get|set|use|are|has|can)_|_C$|_assert|_check|.*(seed|grad|_mode|autocast|info|type|types|load)$|[A-Z]"
)
# Names under these prefixes are never looked up in source, even when torch itself is the linted project.
MODELLED_MODULES = COMPUTE_MODULES | words(
    "torch.cuda torch.nn torch.autograd torch.distributed torch.distributed.distributed_c10d torch.optim torch._C "
    "torch._utils torch.utils._pytree torch.autograd.graph torch.autograd.function torch.profiler torch.nn.parameter "
    "torch.autograd.profiler torch.utils.data torch._tensor torch.types"
)
HOST_LIBRARIES = words("numpy")

# The types named for a dtype, such as IntTensor, are on the host.
DEVICE_TENSOR_TYPE = "Tensor"
TENSOR_TYPES = words("Tensor Parameter FloatTensor LongTensor IntTensor BoolTensor")
DTYPES = re.compile(r"(b?float|u?int|complex)\d*(_\w+)?$|(half|double|long|short|bool)$")
HOST_DEVICES = words("cpu meta")

NON_BLOCKING = "non_blocking"
PINNED = "pin_memory"
DEVICE = "device"
DTYPE = "dtype"
OUTPUT_KEYWORDS = words("out output output_tensor")

# Names are only hints, used where the code says nothing else.
LIKE_HOST_DATA = Hint(r"(^|_)(cpu|host|pinned|pin|np|numpy)(_|$)")
LIKE_DEVICE_DATA = Hint(r"(^|_)(device|gpu|cuda)(_|$)")
LIKE_A_LOADER = Hint(r"loader|iter|source|dataset|generator")
LIKE_A_NUMBER = Hint(
    r"(^|_)(numel|size|len|count|rank|dim|offset|id|bytes|nbytes|elements|eps|mode|name|enabled)$"
    r"|^_*(num|n|is|use|has|enable|max|should)_"
)
LIKE_A_VIEW = Hint(r"(^|_)(view|reshape|slice|narrow)(_|$)")
LIKE_A_TENSOR = Hint(r"(^|_)(tensor|grad|hidden_states?|logits|activation)$|^grad_(in|out)(put)?$")
LIKE_INDICES = Hint(r"idx|ind(ex|ic)|ids?\b|pos|loc|slot|order|perm|rows|cols|choice", re.IGNORECASE)
LIKE_A_DTYPE = Hint(r"dtype|precision", re.IGNORECASE)
LIKE_A_TRANSFER = Hint(
    r"to_(dev|cuda|gpu)|(^|_)(move|(up|on|pre|re)?load|(pre)?fetch|h2d|pin|transfer|send_to)(_|$)", re.IGNORECASE
)
LIKE_A_WEIGHT = Hint(r"(^|_)(weight|bias|param(eter)?s?|cache|table|pool)$")
LIKE_STATE = Hint(
    r"weight|bias|scale|cache|table|config|param|(?<!hidden_)state|handle|module|model|layer|pool|ctx|buf"
)
