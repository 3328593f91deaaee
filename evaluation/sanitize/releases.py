"""Drives bugs of published releases, and their fixed releases, under `--sanitize` and torch's sanitizer. Needs a GPU.

    python evaluation/sanitize/releases.py FOLDER

FOLDER holds each release as `pip install --no-deps --target FOLDER/NAME-VERSION NAME==VERSION` leaves it. A bug counts
as observed if a report has a place in the lines that the later fix changed or that hold one of its ends.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from measuring import describe, python, under_streamlint, under_torch_sanitizer

DRIVERS = Path(__file__).resolve().with_name("release_drivers.py")


class Bug(NamedTuple):
    driver: str
    library: str
    version: str
    fixed: str
    path: str
    lines: str


COPY, GROUPS = "megatron/core/resharding/copy_services", "diffusers/hooks/group_offloading.py"
ACTIVATIONS = "trl/models/activation_offloading.py"
HYBRID = "megatron/core/optimizer/cpu_offloading/hybrid_optimizer.py"
BUGS = [
    Bug("timm_loader", "timm", "1.0.16", "1.0.32", "timm/data/loader.py", "137-145,155-158"),
    Bug("timm_naflex", "timm", "1.0.16", "1.0.32", "timm/data/naflex_loader.py", "104-149,159-162"),
    Bug("torchao_offload", "torchao", "0.8.0", "0.9.0", "torchao/prototype/low_bit_optim/cpu_offload.py", "107-111"),
    Bug("megatron_optimizer", "megatron-core", "0.15.0", "0.16.0", HYBRID, "121-125"),
    Bug("megatron_nccl_copy", "megatron-core", "0.16.0", "0.21.0", f"{COPY}/nccl_copy_service.py", "108-110"),
    Bug("megatron_gloo_copy", "megatron-core", "0.18.0", "0.21.0", f"{COPY}/gloo_copy_service.py", "73-80"),
    Bug("diffusers_prefetch", "diffusers", "0.34.0", "0.36.0", GROUPS, "174-193,289-297"),
    Bug("diffusers_record_stream", "diffusers", "0.35.2", "0.36.0", GROUPS, "156-159,210-214"),
    Bug("diffusers_disk", "diffusers", "0.36.0", "0.43.0", GROUPS, "186-199,238-239"),
    Bug("trl_side_stream", "trl", "1.13.0", "1.14.0", ACTIVATIONS, "160-160,279-279,286-295,333-334"),
    Bug("trl_strided", "trl", "1.13.0", "1.14.0", ACTIVATIONS, "326-334,345-349"),
]  # fmt: skip


def is_on_lines(bug: Bug, finding: dict) -> bool:
    ranges = [tuple(map(int, text.split("-"))) for text in bug.lines.split(",")]
    rows = [end["location"]["row"] for end in (finding, *finding["related"]) if end["filename"].endswith(bug.path)]
    return any(first <= row <= last for row in rows for first, last in ranges)


def measure(bug: Bug, version: str, folder: Path) -> str:
    root, command = folder / f"{bug.library}-{version}", python(DRIVERS, bug.driver)
    path = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
    watched = under_streamlint(command, bug.path, root, PYTHONPATH=path)
    if watched.failed:
        return f"{bug.driver} {version}: failed\n{watched.log[-1500:]}"
    verdict = "reported" if watched.observed else "silent"
    if version == bug.version and any(is_on_lines(bug, finding) for finding in watched.observed):
        verdict = "observed"
    theirs = under_torch_sanitizer(command, root, PYTHONPATH=path)
    headline = f"{bug.driver} {version}{' (fixed)' * (version == bug.fixed)}: {verdict}; torch's sanitizer: {theirs}"
    return "\n    ".join([headline, *map(describe, watched.observed), *watched.warnings])


if __name__ == "__main__":
    releases = Path(sys.argv[1]).resolve()
    with ThreadPoolExecutor(8) as pool:
        runs = [pool.submit(measure, bug, version, releases) for bug in BUGS for version in (bug.version, bug.fixed)]
        for result in as_completed(runs):
            print(result.result(), flush=True)
