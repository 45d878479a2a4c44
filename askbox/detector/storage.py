"""Saving and loading a model. Its folder holds JSON and tensors, so loading runs no code."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional

from askbox.core.depth import DisplayRange
from askbox.core.environment import FINE_ENCODER
from askbox.core.errors import AskboxError
from askbox.core.files import write_atomically
from askbox.detector.backbones.hub import device
from askbox.detector.backbones.networks import Networks
from askbox.detector.features.store import FeatureConfig
from askbox.detector.finetuned.model import FinetunedModel
from askbox.detector.finetuned.pyramid import Pyramid
from askbox.detector.heads.appearance import SHAPE_INPUTS
from askbox.detector.model import Model
from askbox.detector.shipping.card import MeasuredAccuracy, Score, is_shipped

# Format 6 has no context zoom, and in 5 the classifier sees no shapes. Format 4 has no fine-tuned
# detector, 3 no fine features either, and 2 no textures.
MODEL_FORMAT, OLDEST_FORMAT = 7, 2
FIRST_WITH_DISPLAY_RANGE, FIRST_WITH_SHAPES = 4, 6  # formats
CARD, WEIGHTS = "model.json", "weights.safetensors"
STORED_NAMES = {"patch_classifier": "painter", "ensemble": "committee"}  # of the model's parts


class _Versioned(BaseModel, frozen=True):
    format: int = MODEL_FORMAT


class Finetuned(BaseModel, frozen=True):
    pyramid: Pyramid
    weight: Score


class Card(_Versioned, frozen=True):
    classes: list[str]  # as annotations spell them
    categories: list[tuple[int, str]]  # as exports number and name them
    feature_config: FeatureConfig = Field(alias="recipe")
    encoder: str
    proposer: str
    fine_encoder: str = FINE_ENCODER
    channels: int = Field(gt=0, le=8192)
    display_range: DisplayRange | None = None  # of the project; None if it had no deep image
    thresholds: dict[int, Score] = {}  # by label, for the classes whose best score was measured
    accuracy: MeasuredAccuracy | None = None
    finetuned: Finetuned | None = None


def model_files(
    model: Model,
    categories: Sequence[tuple[int, str]],
    networks: Networks,
    display_range: DisplayRange | None = None,
) -> dict[str, bytes]:
    weights = {
        _stored(name): tensor.cpu().contiguous() for name, tensor in model.state_dict().items()
    }
    card = Card(
        classes=model.classes,
        categories=list(categories),
        recipe=model.feature_config,
        encoder=networks.encoder.name,
        proposer=networks.proposer.name,
        fine_encoder=networks.fine_encoder.name,
        channels=model.channels,
        display_range=display_range,
        finetuned=Finetuned(pyramid=model.finetuned.pyramid, weight=model.finetuned_weight)
        if model.finetuned
        else None,
    )
    return {WEIGHTS: save(weights), CARD: _encoded(card)}


def with_measurements(
    files: Mapping[str, bytes], thresholds: Mapping[int, float], estimate: object | None
) -> dict[str, bytes]:
    """A model's files, with what validation found in the card. `estimate` is its Estimate."""
    accuracy = None if estimate is None else MeasuredAccuracy.model_validate(estimate)
    measured = {"thresholds": dict(thresholds), "accuracy": accuracy}
    return {
        **files,
        CARD: _encoded(Card.model_validate_json(files[CARD]).model_copy(update=measured)),
    }


def save_model(files: Mapping[str, bytes], folder: Path) -> None:
    for name in (WEIGHTS, CARD):  # the card says that the model is there
        write_atomically(folder / name, files[name])


def load_model(folder: Path) -> tuple[Model, Card]:
    if not (folder / CARD).is_file():
        raise AskboxError(f"{folder} holds no {CARD}. `askbox status` names a project's model.")
    if is_shipped(folder):
        raise AskboxError(f"{folder} holds a shipped model. Give a trained model's folder.")
    content = (folder / CARD).read_text("utf-8-sig", errors="replace")
    try:
        found = _Versioned.model_validate_json(content).format
        if not OLDEST_FORMAT <= found <= MODEL_FORMAT:
            fix = "Upgrade askbox" if found > MODEL_FORMAT else "Run `askbox train`"
            raise AskboxError(f"{folder} holds a model of format {found}. {fix}.")
        card = Card.model_validate_json(content)
        model = Model(card.classes, card.feature_config, card.channels)
        if card.finetuned:
            model.finetuned = FinetunedModel(len(card.classes), card.finetuned.pyramid)
            model.finetuned_weight = card.finetuned.weight
        weights = load_file(folder / WEIGHTS)
        if card.feature_config.fine and found < FIRST_WITH_SHAPES:
            weights |= _ignoring_shapes(weights)
        model.load_state_dict({name: weights[_stored(name)] for name in model.state_dict()})
    except (ValidationError, SafetensorError, RuntimeError, KeyError, FileNotFoundError) as error:
        raise AskboxError(f"The model in {folder} is damaged or incomplete.") from error
    return model.to(device()), card


def usable_model(
    folder: Path | None,
    classes: list[str],
    networks: Networks,
    display_range: DisplayRange | None = None,
) -> Model | None:
    """None unless it loads, and was trained for these classes, encoders and range."""
    try:
        found = folder and _loaded(folder, (folder / CARD).stat().st_mtime_ns)
    except AskboxError, FileNotFoundError:  # the next round replaces it
        return None
    if not found:
        return None
    model, card = found
    if card.feature_config.fine and card.fine_encoder != networks.fine_encoder.name:
        return None
    wanted = classes, networks.encoder.name, display_range
    return model if (card.classes, card.encoder, card.display_range) == wanted else None


@lru_cache(maxsize=8)
def _loaded(folder: Path, _written: int) -> tuple[Model, Card]:
    return load_model(folder)


def _ignoring_shapes(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """An older classifier's tensors, with zeros for the inputs that it did not have."""
    paddings = {"centre": (0, SHAPE_INPUTS), "weights": (0, 0, 0, SHAPE_INPUTS)}
    names = {f"region_head.classifier.{part}": padding for part, padding in paddings.items()}
    return {name: functional.pad(weights[name], padding) for name, padding in names.items()}


def _encoded(card: Card) -> bytes:
    return card.model_dump_json(indent=2, by_alias=True).encode()


def _stored(name: str) -> str:
    return ".".join(STORED_NAMES.get(part, part) for part in name.split("."))
