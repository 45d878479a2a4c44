"""The annotations that askbox writes into the user's project, and how it knows them again.

A copy's `import_id` holds a checksum of its result. So a copy that anyone has edited shows as
edited, on any machine and in any JSON export. The same goes for an import, which is an annotation
that came from a dataset.
"""

import json
import zlib
from collections.abc import Collection, Sequence

from askbox.core.answers import Box
from askbox.questions.boxes import marked_boxes, rectangle
from askbox.questions.interface import Interface
from askbox.questions.results import Json

COPY_TAG = 0xA5B0 << 32  # the high bits of an import_id; real ids never get there
IMPORT_TAG = 0xA5B1 << 32
CHECKSUM_BITS = 0xFFFFFFFF
GEOMETRY = ("x", "y", "width", "height", "rotation")
SIZES = ("original_width", "original_height", "image_rotation")


def copy_id(result: list[Json]) -> int:
    return COPY_TAG | zlib.crc32(json.dumps(result, sort_keys=True).encode())


def is_copy(annotation: Json) -> bool:
    """Whether askbox wrote it, whatever has happened to it since."""
    return (annotation.get("import_id") or 0) >> 32 == COPY_TAG >> 32


def is_untouched_copy(annotation: Json) -> bool:
    return is_copy(annotation) and _is_untouched(annotation)


def import_id(result: list[Json]) -> int:
    return IMPORT_TAG | copy_id(result) & CHECKSUM_BITS


def is_import(annotation: Json) -> bool:
    """Whether `askbox import` wrote it, whatever has happened to it since."""
    return (annotation.get("import_id") or 0) >> 32 == IMPORT_TAG >> 32


def is_untouched_import(annotation: Json) -> bool:
    return is_import(annotation) and _is_untouched(annotation) and not annotation.get("lead_time")


def _is_untouched(annotation: Json) -> bool:
    checksum = annotation.get("checksum") or copy_id(annotation["result"] or [])
    is_same = annotation["import_id"] & CHECKSUM_BITS == checksum & CHECKSUM_BITS
    return is_same and not annotation.get("ground_truth")


def converted(
    result: list[Json],
    boxes: Sequence[Box],
    source: Interface,
    target: Interface,
    controls: Collection[str],
) -> list[Json]:
    """A box annotation for the other project's controls, holding `boxes` in place of its own.

    A box that stays keeps its region's id and rotation, and so its answers to other tags. Only
    the results of `controls` come along.
    """
    shapes = {box.xyxy: shape for box, shape in marked_boxes(result, source)}
    sizes = {key: each[key] for each in shapes.values() for key in SIZES if key in each}
    own, used = (source.box_control, source.label_control), set[str]()
    written: list[Json] = []
    for index, box in enumerate(boxes):
        shape = shapes.get(box.xyxy, {})
        region = shape["id"] if shape.get("id") not in (None, *used) else f"added-{index}"
        used.add(region)
        if shape and shape.get("from_name") not in own:  # another tag's shape comes along as it is
            if target.box_control != target.label_control:  # their Labels tag serves that shape too
                label = rectangle(box, region, target)[-1]
                value = {**shape["value"], "labels": label["value"]["labels"]}
                written.append(
                    shape | {"from_name": label["from_name"], "type": "labels", "value": value}
                )
            used.add(shape.get("id", ""))
            continue
        geometry = {key: value for key, value in shape.get("value", {}).items() if key in GEOMETRY}
        for item in rectangle(box, region, target):
            item.pop("score", None)
            origin = {key: shape[key] for key in ("origin", "meta") if key in shape}
            written.append(item | sizes | origin | {"value": item["value"] | geometry})
    dropped = {shape.get("id") for shape in shapes.values()} - used - {None}
    return written + [
        item
        for item in result
        if not dropped & {item.get("id"), item.get("from_id"), item.get("to_id")}
        and (item.get("type") == "relation" or item.get("from_name") in {*controls} - {*own})
    ]
