"""Writing any detector module as a shipped model's folder."""

import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

from askbox.detector.shipping.card import (
    GRAPH,
    INPUT,
    OUTPUTS,
    ShippedCard,
    check_replaceable,
    write_card,
)
from askbox.detector.shipping.operators import OPSET, translations
from askbox.detector.shipping.runtime import Graph

TRACED_SHAPE, CHECKED_SHAPES = (90, 130, 3), ((150, 70, 3), (1, 1, 3))


def write_shipped(module: nn.Module, card: ShippedCard, out: Path) -> None:
    """`module` maps (height, width, 3) RGB bytes to boxes (N, 4) in pixels, scores and labels.

    It is on the CPU, and is traced once, so it must keep to the rules in detector/tracing.py.
    An earlier model in `out` stays until the new one has run.
    """
    check_replaceable(out)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as staging:
        (staged := Path(staging, GRAPH)).write_bytes(_traced(module))
        graph = Graph(staged)
        for shape in CHECKED_SHAPES:
            graph(np.zeros(shape, np.uint8))
        write_card(card, out)
        staged.replace(out / GRAPH)


def _traced(module: nn.Module) -> bytes:
    """By the tracing exporter, since the number of boxes depends on the pixels at many steps."""
    generator, file = torch.Generator().manual_seed(0), io.BytesIO()
    example = torch.randint(256, TRACED_SHAPE, generator=generator, dtype=torch.uint8)
    with translations(), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            (example,),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=list(OUTPUTS),
            dynamic_axes={INPUT: {0: "height", 1: "width"}} | {k: {0: "count"} for k in OUTPUTS},
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()
