"""An Ask as a prediction's result, which opens its task in the right template."""

from typing import Any

from askbox.answers import Ask, Box, Kind
from askbox.label_config.interface import GRID_MODE, MODE, Interface

Json = dict[str, Any]

PREDRAWN_ID = "askbox-{index}-of-{count}"  # a kept box then tells how many were offered


def prediction_result(ask: Ask, interface: Interface) -> list[Json]:
    if ask.kind is Kind.BOXES:
        return [
            result
            for index, box in enumerate(ask.boxes)
            for result in rectangle(
                box, PREDRAWN_ID.format(index=index, count=len(ask.boxes)), interface
            )
        ]
    return [
        {
            "id": MODE,
            "from_name": MODE,
            "to_name": interface.image,
            "type": "choices",
            "value": {"choices": [GRID_MODE if ask.tiles else ask.kind.value]},
            "readonly": True,  # or "delete all regions" would drop the template too
        }
    ]


def rectangle(box: Box, region_id: str, interface: Interface) -> list[Json]:
    x0, y0, x1, y1 = (100 * value for value in box.xyxy)
    geometry = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0}
    labels = [] if box.label is None else [interface.classes[box.label]]
    common = {"id": region_id, "to_name": interface.image, "score": round(box.score, 3)}
    if interface.box_control == interface.label_control:
        value = {**geometry, "rectanglelabels": labels}
        return [
            {
                **common,
                "from_name": interface.box_control,
                "type": "rectanglelabels",
                "value": value,
            }
        ]
    return [
        {**common, "from_name": interface.box_control, "type": "rectangle", "value": geometry},
        {
            **common,
            "from_name": interface.label_control,
            "type": "labels",
            "value": {**geometry, "labels": labels},
        },
    ]
