"""Pascal VOC: `JPEGImages/`, `Annotations/` and `ImageSets/Main/`."""

from collections.abc import Sequence

from lxml import etree
from lxml.builder import E

from askbox.boxes import in_pixels
from askbox.errors import AskboxError
from askbox.exports.dataset import EXPORT_FORMAT, Category, Entry, Files, origin

IMAGES = "JPEGImages"


def files(entries: Sequence[Entry], categories: Sequence[Category]) -> Files:
    for entry in entries:
        try:
            annotation = _annotation(entry, categories)
        except ValueError as error:
            raise AskboxError(
                f"Task {entry.image.id} has a name with a control character, which XML cannot hold."
            ) from error
        yield f"Annotations/{entry.stem}.xml", annotation
        yield f"{IMAGES}/{entry.file_name}", None
    listing = "".join(f"{entry.stem}\n" for entry in entries).encode()
    yield from ((f"ImageSets/Main/{name}.txt", listing) for name in ("train", "trainval"))


def _annotation(entry: Entry, categories: Sequence[Category]) -> bytes:
    width, height = entry.size_wh
    root = E.annotation(
        E.folder(IMAGES),
        E.filename(entry.file_name),
        E.size(*_tags(width=width, height=height, depth=3)),
        *_tags(segmented=0, state=entry.image.state, askbox_format=EXPORT_FORMAT),
    )
    for box, provenance in entry.image.boxes:
        x0, y0, x1, y1 = map(round, in_pixels(box.xyxy, entry.size_wh))
        # VOC counts pixels from 1, and a box includes both of its ends.
        xmin, ymin = min(x0 + 1, width), min(y0 + 1, height)
        name = categories[box.label or 0].name
        root.append(
            E.object(
                *_tags(name=name, pose="Unspecified", truncated=0, difficult=0),
                E.bndbox(*_tags(xmin=xmin, ymin=ymin, xmax=max(x1, xmin), ymax=max(y1, ymin))),
                *_tags(**origin(box, provenance)),
            )
        )
    return etree.tostring(root, encoding="utf-8", pretty_print=True)


def _tags(**values: object) -> list[etree._Element]:
    return [E(name, str(value)) for name, value in values.items()]
