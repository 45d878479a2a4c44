"""A model's folder: `model.json` and `weights.safetensors`, and nothing that runs."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from askbox.detector.features import Recipe
from askbox.detector.hub import device
from askbox.detector.model import Model
from askbox.detector.pretrained import Pretrained
from askbox.errors import AskboxError
from askbox.files import write_atomically

MODEL_FORMAT, OLDEST_FORMAT = 3, 2  # a recipe of format 2 has no textures
CARD, WEIGHTS = "model.json", "weights.safetensors"


class _Versioned(BaseModel, frozen=True):
    format: int = MODEL_FORMAT


class Card(_Versioned, frozen=True):
    classes: list[str]  # as annotations spell them
    categories: list[tuple[int, str]]  # as exports number and name them
    recipe: Recipe
    encoder: str
    proposer: str
    channels: int = Field(gt=0, le=8192)


def model_files(
    model: Model, categories: Sequence[tuple[int, str]], networks: Pretrained
) -> dict[str, bytes]:
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    card = Card(
        classes=model.classes,
        categories=list(categories),
        recipe=model.recipe,
        encoder=networks.encoder_name,
        proposer=networks.proposer_name,
        channels=model.channels,
    )
    return {WEIGHTS: save(weights), CARD: card.model_dump_json(indent=2).encode()}


def save_model(files: Mapping[str, bytes], folder: Path) -> None:
    for name in (WEIGHTS, CARD):  # the card says that the model is there
        write_atomically(folder / name, files[name])


def load_model(folder: Path) -> tuple[Model, Card]:
    if not (folder / CARD).is_file():
        raise AskboxError(f"{folder} holds no {CARD}. `askbox status` names a project's model.")
    content = (folder / CARD).read_text("utf-8-sig", errors="replace")
    try:
        found = _Versioned.model_validate_json(content).format
        if not OLDEST_FORMAT <= found <= MODEL_FORMAT:
            fix = "Upgrade askbox" if found > MODEL_FORMAT else "Run `askbox train`"
            raise AskboxError(f"{folder} holds a model of format {found}. {fix}.")
        card = Card.model_validate_json(content)
        model = Model(card.classes, card.recipe, card.channels)
        model.load_state_dict(load_file(folder / WEIGHTS))
    except (ValidationError, SafetensorError, RuntimeError, FileNotFoundError) as error:
        raise AskboxError(f"The model in {folder} is damaged or incomplete.") from error
    return model.to(device()), card


def usable_model(folder: Path | None, classes: list[str], networks: Pretrained) -> Model | None:
    """None unless it loads, and was trained for these classes with this encoder."""
    try:
        found = folder and _loaded(folder, (folder / CARD).stat().st_mtime_ns)
    except (AskboxError, FileNotFoundError):  # the next round replaces it
        return None
    if found and (found[1].classes, found[1].encoder) == (classes, networks.encoder_name):
        return found[0]
    return None


@lru_cache(maxsize=8)
def _loaded(folder: Path, _written: int) -> tuple[Model, Card]:
    return load_model(folder)
