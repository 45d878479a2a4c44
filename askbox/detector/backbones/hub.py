"""Loading a pretrained network, and preparing its input."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.functional import pil_to_tensor

from askbox.core.errors import AskboxError
from askbox.detector.backbones.gpu import cuda_fault
from askbox.detector.tracing import is_tracing

# The commits that we test. Cached features and saved models know a network by its name alone,
# so a commit with other weights needs a new version of both formats.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
MEANS, SPREADS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours

Picture = Image.Image | Tensor  # RGB; a tensor is (height, width, 3) bytes, as in an exported graph

_on_cpu = ContextVar("on_cpu", default=False)
_loading = threading.Lock()  # transformers patches PyTorch's globals while it loads a model


def device() -> torch.device:
    has_gpu = not _on_cpu.get() and torch.cuda.is_available() and not cuda_fault()
    return torch.device("cuda" if has_gpu else "cpu")


@contextmanager
def on_cpu() -> Iterator[None]:
    """Makes `device` the CPU in this thread, also where there is a GPU."""
    token = _on_cpu.set(True)
    try:
        yield
    finally:
        _on_cpu.reset(token)


def has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def quick_precision() -> torch.autocast:
    """bfloat16 where the CPU has instructions for it: twice as fast there, and slower elsewhere."""
    return torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16() and not is_tracing())


def in_quick_precision(x: Tensor) -> Tensor:
    """An input that many products will read, converted once."""
    with quick_precision():
        return x.bfloat16() if torch.is_autocast_enabled(x.device.type) else x


def size_of(image: Picture) -> tuple[int, int]:
    """Width and height."""
    return (image.shape[1], image.shape[0]) if isinstance(image, Tensor) else image.size


def pixels_of(image: Picture, size_wh: tuple[int, int]) -> Tensor:
    """A network's input (1, 3, height, width): the image at this size, with normalised colours."""
    if isinstance(image, Tensor):
        planes = image.permute(2, 0, 1)[None]
        planes = functional.interpolate(planes, size_wh[::-1], mode="bicubic", antialias=True)
    else:
        planes = pil_to_tensor(image.resize(size_wh, Image.Resampling.BICUBIC))[None].contiguous()
    means, spreads = torch.tensor([MEANS, SPREADS])[..., None, None]
    return ((planes.float() / 255 - means) / spreads).to(device())


def load_network(auto_class: str, name: str, variable: str, **config: Any) -> Any:
    with _loading:
        return _load(auto_class, name, variable, config)


def _load(auto_class: str, name: str, variable: str, config: dict[str, Any]) -> Any:
    import transformers  # takes seconds, and a round on cached features never needs it

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = getattr(transformers, auto_class).from_pretrained(
            name, revision=REVISIONS.get(name, "main"), use_safetensors=True, **config
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = "the folder holds no usable model" if Path(name).is_dir() else "not found"
        raise AskboxError(
            f"Cannot load the weights {name!r}: {cause}. "
            f"Allow access to huggingface.co, or set {variable} to a folder that holds the model."
        ) from error
    return model.eval().to(device())
