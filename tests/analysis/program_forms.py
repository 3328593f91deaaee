"""Writes the same steps as one function, or split over functions, methods or files.

Every line keeps a number in a comment, by which findings in the different forms are compared.
"""

import itertools
import re
import textwrap

from stream_programs import EVENTS, FLAGS, SETUP, STREAMS, TENSORS

SHARED = re.compile(rf"(?<![\w.\"])({'|'.join((*STREAMS, *EVENTS, *TENSORS, *FLAGS))})\b")
PARAMETERS = ", ".join(FLAGS)
END = "torch.cuda.synchronize()"


def numbered(steps):
    numbers = itertools.count()
    return ["\n".join(f"{line}  # {next(numbers)}" for line in step.splitlines()) for step in steps]


def function(name, parameters, body):
    return f"def {name}({parameters}):\n" + textwrap.indent("\n".join(body), "    ") + "\n"


def inlined(steps):
    return "import torch\n" + function("run", PARAMETERS, [*numbered([*SETUP, *steps]), END])


def parts(steps, rng, owner, call):
    """The constructor's body, the bodies of the helpers, and the calls to them.

    A helper may call another, or be called inside the stream block that held its line.
    """
    lines = [SHARED.sub(rf"{owner}.\1", step) for step in numbered([*SETUP, *steps])]
    setup, rest = lines[: len(SETUP)], lines[len(SETUP) :]
    helpers, calls = [], []

    def moved(body):
        helpers.append(body)
        return call(len(helpers) - 1)

    while rest:
        header, _, inner = rest[0].partition("\n")
        if header.startswith("with") and rng.random() < 0.5:
            calls.append(f"{header}\n    {moved([inner.strip()])}")
            rest = rest[1:]
        else:
            size = rng.randint(1, 4)
            direct = moved(rest[:size])
            calls.append(moved([direct]) if rng.random() < 0.25 else direct)
            rest = rest[size:]
    return [*(f"{owner}.{flag} = {flag}" for flag in FLAGS), *setup], helpers, [*calls, END]


def kit_class(owner, setup, methods=()):
    constructor = function("__init__", f"{owner}, {PARAMETERS}", setup)
    return "class Kit:\n" + textwrap.indent("".join([constructor, *methods]), "    ")


def functions_and_driver(steps, rng):
    setup, helpers, calls = parts(steps, rng, "kit", "part{}(kit)".format)
    definitions = [function(f"part{n}", "kit", body) for n, body in enumerate(helpers)]
    return kit_class("kit", setup), definitions, function("run", PARAMETERS, [f"kit = Kit({PARAMETERS})", *calls])


def over_functions(steps, rng):
    kit, definitions, driver = functions_and_driver(steps, rng)
    return {"program.py": "".join(["import torch\n", kit, *definitions, driver])}


def over_methods(steps, rng):
    setup, helpers, calls = parts(steps, rng, "self", "self._part{}()".format)
    methods = [*(function(f"_part{n}", "self", body) for n, body in enumerate(helpers)), function("go", "self", calls)]
    driver = function("run", PARAMETERS, [f"Kit({PARAMETERS}).go()"])
    return {"program.py": "import torch\n" + kit_class("self", setup, methods) + driver}


def over_files(steps, rng):
    kit, definitions, driver = functions_and_driver(steps, rng)
    cut = len(definitions) // 2
    return {
        "pkg/__init__.py": "from .early import *\nfrom .late import *\nfrom .state import Kit\n",
        "pkg/state.py": "import torch\n" + kit,
        "pkg/early.py": "".join(["import torch\n", *definitions[:cut]]),
        "pkg/late.py": "".join(["import torch\nfrom .early import *\n", *definitions[cut:]]),
        "program.py": "import torch\nfrom pkg import *\n" + driver,
    }
