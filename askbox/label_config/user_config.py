"""The config of a project that `askbox up` makes, and adding classes to a user's config."""

import re
from collections.abc import Sequence

from lxml import etree
from lxml.builder import E

from askbox.core.errors import AskboxError
from askbox.label_config.interface import (
    Element,
    as_text,
    parse,
    read_interface,
)
from askbox.questions.page import label_bar, whole_image

COLOURS = ("#e6194b", "#4363d8", "#3cb44b", "#f58231", "#911eb4", "#00a5b5", "#f032e6", "#9a6324")


def new_config(classes: Sequence[str]) -> str:
    """Plain box labelling, for a project that askbox creates."""
    return as_text(
        E.View(
            *label_bar(
                E.RectangleLabels(
                    *_labels(classes, 0), name="label", toName="image", canRotate="false"
                )
            ),
            E.Image(name="image", value="$image", **whole_image(len(classes))),
        )
    )


def with_classes(config: str, added: Sequence[str]) -> str:
    root = parse(config)
    interface = read_interface(root)
    holder = next(
        tag for tag in root.iter(etree.Element) if tag.get("name") == interface.label_control
    )
    holder.extend(_labels(added, len(interface.labels)))
    return as_text(root)


def _labels(classes: Sequence[str], first_colour: int) -> list[Element]:
    for name in classes:
        if re.search(r"\$[\w\[\].{}]|[\x00-\x1f\ud800-\udfff\ufffe\uffff]", name):
            raise AskboxError(
                f"Label Studio cannot show the class {name!r}: drop its $ or unprintable character."
            )
    return [
        E.Label(value=name, background=COLOURS[i % len(COLOURS)])
        for i, name in enumerate(classes, first_colour)
    ]
