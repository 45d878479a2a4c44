"""Whether PyTorch can use this machine's NVIDIA GPU, and if not, why."""

import os
import subprocess
import warnings
from functools import cache

from askbox.core.errors import AskboxError

QUERY = ("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
QUERY_SECONDS = 30
FIX = (
    "Install a build of PyTorch that suits the card and its driver, or update the driver. "
    "To stay on the CPU, set CUDA_VISIBLE_DEVICES=-1."
)


@cache
def cuda_fault() -> str | None:
    """Why PyTorch cannot compute on a GPU, or None if it can."""
    import torch  # takes seconds, and most commands never need it

    if not torch.backends.cuda.is_built():
        return "this build of PyTorch is for the CPU only"
    try:
        with warnings.catch_warnings(action="ignore"):  # they repeat the error at length
            # A card that is too old for this build counts as available, until it must compute.
            torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        first_sentence = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        return f"PyTorch for CUDA {torch.version.cuda} says: {first_sentence}"
    return None


def check_gpu() -> str:
    """A line for `askbox doctor`. Raises AskboxError if a GPU is present but unusable."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "turned off by CUDA_VISIBLE_DEVICES"
    card, fault = _card(), cuda_fault()
    if card and fault:
        raise AskboxError(f"{card} is unusable, so askbox runs on the CPU: {fault}. {FIX}")
    return "no NVIDIA GPU was found" if fault else f"{card or 'it'} is in use"


def _card() -> str | None:
    """The first GPU and its driver, as the driver's own tool reports them."""
    try:
        reply = subprocess.run(QUERY, capture_output=True, timeout=QUERY_SECONDS)
    except OSError:
        return None
    except subprocess.TimeoutExpired:
        return "A GPU whose driver does not answer"
    line = (
        (reply.stdout or reply.stderr).decode(errors="replace").strip().partition("\n")[0].strip()
    )
    if reply.returncode:
        return None if "No devices" in line else f"A GPU whose driver fails ({line})"
    name, _, driver = line.rpartition(", ")
    return f"{name} (driver {driver})" if name else None
