"""Reading the results that Label Studio stores in an annotation."""

import math
from collections import defaultdict
from typing import Any

from askbox.questions.interface import Interface

Json = dict[str, Any]
Region = dict[str, Json]  # the results of one shape, by their control's name


def regions(result: list[Json]) -> list[Region]:
    """Groups the results by id, which a shape and its label share."""
    found: dict[object, Region] = defaultdict(dict)
    for position, item in enumerate(result):
        key, control = item.get("id", position), item.get("from_name", "")
        if control in found[key]:  # imported results may give unrelated boxes one id
            key = (key, position)
        found[key][control] = item
    return list(found.values())


def label_of(region: Region, control: str, interface: Interface) -> int | None:
    value = region[control]["value"] if control in region else {}
    chosen = value.get("rectanglelabels") or value.get("labels") or [None]
    return interface.classes.index(chosen[0]) if chosen[0] in interface.classes else None


def choices(result: list[Json], control: str) -> list[str]:
    return [
        c for item in result if item.get("from_name") == control for c in item["value"]["choices"]
    ]


def choice(result: list[Json], control: str) -> str | None:
    return next(iter(choices(result, control)), None)


def fraction(percent: float) -> float:
    if not math.isfinite(percent := float(percent)):
        raise ValueError("a coordinate is not a number")
    return min(max(percent / 100, 0.0), 1.0)
