"""Converting a trained model's folder into a shipped one."""

import warnings
from pathlib import Path

from askbox.core.progress import Track
from askbox.detector.backbones.hub import on_cpu
from askbox.detector.saved import SavedModel
from askbox.detector.shipping.card import ShippedCard, check_replaceable
from askbox.detector.shipping.export import write_shipped
from askbox.detector.shipping.whole import WholeModel


def convert(
    folder: Path, out: Path, track: Track, categories: list[tuple[int, str]] | None = None
) -> ShippedCard:
    """`categories` replace the ids and names that the classes had when the model was trained."""
    check_replaceable(out)
    with on_cpu(), warnings.catch_warnings(action="ignore"):  # tracing warns of every shape check
        saved = SavedModel.load(folder)
        if categories:
            saved = saved.renamed(categories)
        for each in track([saved], "Converting to ONNX"):
            write_shipped(WholeModel(each.model, each.networks), each.shipped_card, out)
    return saved.shipped_card
