"""Every answer about an image, merged into its boxes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

from askbox.answers import Box, Provenance
from askbox.knowledge import Knowledge
from askbox.situation import ImageState, Situation

MAX_STEM_BYTES = 150


@dataclass(frozen=True)
class LabelledImage:
    id: int
    state: ImageState
    boxes: list[tuple[Box, Provenance]]  # each has a label


def labelled_image(
    situation: Situation,
    image: int,
    click_boxes: Callable[[int, Knowledge], tuple[Box, ...]],
    partial: bool,
) -> LabelledImage | None:
    """None for a partly labelled image, unless those are wanted.

    An image also counts as partly labelled when one of its objects lacks a class or a box.
    """
    known, state = situation.known[image], situation.state_of(image)
    if known.drawn is not None:
        boxes = [
            (b, Provenance.CONFIRMED if b in known.confirmed else Provenance.DRAWN)
            for b in known.drawn
        ]
    elif known.clicks:
        made = click_boxes(image, known)
        boxes = [
            (b, Provenance.CONFIRMED if b in known.confirmed else Provenance.CLICK) for b in made
        ]
    else:
        boxes = (
            [] if known.is_complete else [(box, Provenance.CONFIRMED) for box in known.confirmed]
        )
    usable = [(box, provenance) for box, provenance in boxes if box.label is not None]
    if len(usable) < len(known.drawn if known.drawn is not None else known.clicks or ()):
        state = ImageState.PARTIAL
    if state is ImageState.PARTIAL and not (partial and usable):
        return None
    return LabelledImage(image, state, usable)


def file_stem(image: int, url: str) -> str:
    """The image's id keeps equal names apart, and nothing in the name can leave the folder."""
    if url.lower().startswith("data:"):
        return str(image)
    parts = urlsplit(url)
    path = parse_qs(parts.query).get("d", [unquote(parts.path)])[0]  # local files: ?d=path
    stem = re.sub(r"[^\w\-. ]", "_", PurePosixPath(path.replace("\\", "/")).stem)
    return f"{image}-{stem.encode()[:MAX_STEM_BYTES].decode(errors='ignore')}".rstrip("-. ")
