"""Loading a pretrained network, and preparing its input."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor
from torchvision.transforms.functional import normalize, to_tensor

from askbox.core.errors import AskboxError


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def quick_precision() -> torch.autocast:
    """bfloat16 where the CPU has instructions for it: twice as fast there, and slower elsewhere."""
    is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=is_native)


def pixels_of(image: Image.Image, size_wh: tuple[int, int]) -> Tensor:
    pixels = to_tensor(image.resize(size_wh, Image.Resampling.BICUBIC))
    return normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[None].to(device())


def load_network(auto_class: str, name: str, variable: str, **config: Any) -> Any:
    import transformers  # takes seconds, and a round on cached features never needs it

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = getattr(transformers, auto_class).from_pretrained(
            name, use_safetensors=True, **config
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = "the folder holds no usable model" if Path(name).is_dir() else "not found"
        raise AskboxError(
            f"Cannot load the weights {name!r}: {cause}. "
            f"Allow access to huggingface.co, or set {variable} to a folder that holds the model."
        ) from error
    return model.eval().to(device())
