"""The boxes that the rounds made from clicks.

Checks and audits are about these very boxes, so an export writes them and does not make new ones.
"""

from collections.abc import Mapping

from pydantic import TypeAdapter

from askbox.core.answers import Box
from askbox.core.images import content_digest
from askbox.core.labels import ProjectLabels
from askbox.ml_backend.service.ledger import Ledger

NOTE = "click_boxes"
BoxesByKey = TypeAdapter(dict[str, tuple[Box, ...]])


def stored_click_boxes(ledger: Ledger, labels: ProjectLabels) -> dict[int, tuple[Box, ...]]:
    """By image, for those whose answers have not changed since a round boxed them."""
    stored = BoxesByKey.validate_python(ledger.note(NOTE, {}))
    keys = {image: _key(labels, image) for image, each in labels.labels.items() if each.clicks}
    return {image: stored[key] for image, key in keys.items() if key in stored}


def store_click_boxes(
    ledger: Ledger, labels: ProjectLabels, made: Mapping[int, tuple[Box, ...]]
) -> None:
    """Images that this round's sample left out keep their earlier boxes."""
    boxes = {**stored_click_boxes(ledger, labels), **made}
    by_key = {_key(labels, image): each for image, each in boxes.items()}
    ledger.set_note(NOTE, BoxesByKey.dump_python(by_key, mode="json"))


def _key(labels: ProjectLabels, image: int) -> str:
    return content_digest(repr((image, labels.labels[image], labels.classes)).encode())[:24]
