"""The parts of Python and of test frameworks that decide how code is called."""

import re

from streamlint.models import Hint, words

CONTEXT_MANAGER_DECORATORS = words("contextmanager asynccontextmanager")
FIXTURE_DECORATORS = words("fixture yield_fixture")
CACHE_DECORATORS = words("cache lru_cache")
PROPERTY_DECORATORS = words("property cached_property")
# These do not change what a generator's `yield` means.
TRANSPARENT_DECORATORS = words("no_grad inference_mode enable_grad autocast wraps override staticmethod classmethod")
RECORD_DECORATORS = words("dataclass define frozen")
RECORD_BASES = words("NamedTuple Struct BaseModel")
ENUM_BASES = words("Enum IntEnum StrEnum Flag IntFlag")
SCALAR_TYPES = words("int float bool str bytes dtype device Size ProcessGroup")

SET_UP_AND_TEAR_DOWN = (
    ("setUp", "tearDown"),
    ("asyncSetUp", "asyncTearDown"),
    ("setup_method", "teardown_method"),
    ("setUpClass", "tearDownClass"),
    ("setup_class", "teardown_class"),
    ("setUpModule", "tearDownModule"),
    ("setup_module", "teardown_module"),
    ("setup_function", "teardown_function"),
)
TEST_PREFIX = "test"
SCRIPT_ENTRY = "main"
THREAD_CLASS = "threading.Thread"

# Calls into these touch no tensor and no stream.
INERT_LIBRARIES = words(
    "math os sys time logging warnings re json typing typing_extensions pathlib random gc inspect traceback enum abc "
    "datetime uuid string textwrap importlib platform argparse threading multiprocessing nvtx tqdm weakref"
)
INERT_METHODS = words(
    "debug info warning warn error exception critical format startswith endswith lower upper strip replace "
    "range_push range_pop elapsed_time"
)
# A call with such a name may keep its arguments.
LIKE_KEEPING = Hint(
    r"append|add|put|push|save|store|stash|keep|hold|retain|regist|cache|set|insert|submit|queue|track|record|defer",
    re.IGNORECASE,
)
# A call with such a name answers a question, and makes no tensor.
LIKE_A_LOOKUP = Hint(r"^_*(get|is|has|should|can|use|num|check|find|lookup|collect|extract|list)(_|$)")
PROTOCOL_METHODS = words("__call__ __iter__ __next__ __aiter__ __anext__ __getitem__ next forward backward")
REFLECTION = words("fields __dict__ vars getattr asdict astuple __slots__ __dataclass_fields__ _fields")
CALLED_BY_PYTHON = words("__call__ __iter__ __next__ __aiter__ __anext__ __getitem__ __setitem__")
# An argument with such a name outlives the call.
LIKE_LONG_LIVED = Hint(r"buf|pool|param|state|static|dst|dest|out")
# A method with such a name ends an object's use, so nobody calls it between two steps.
LIKE_SHUTDOWN = Hint(r"close|shutdown|destroy|__del__|stop|clean|tear_?down|terminate|reset|clear", re.IGNORECASE)
