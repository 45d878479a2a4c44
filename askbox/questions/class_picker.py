"""The class buttons of box and click tasks, and what keeps each shape to exactly one class.

They are a Labels tag beside a bare Rectangle or KeyPoint. Unlike RectangleLabels, that keeps the
class selected after each shape, but it also lets people draw while no class is selected.
"""

from lxml.builder import E

from askbox.questions.interface import Interface
from askbox.questions.page import Element, class_attributes, notice, unused_hotkey
from askbox.questions.results import Json

LOOKS = ("hotkey", "background", "selectedcolor", "size", "hint")  # a Label's attributes
STYLE = """
.askbox-picker { display: flex; align-items: center; gap: 8px }
.askbox-picker .lsf-labels { flex: 1; min-width: 0; margin: 0 0 4px }
.askbox-pick { order: 1; flex: none; position: sticky; top: 0; align-self: start }
.askbox-picker:has(.lsf-label_selected) .askbox-pick { visibility: hidden }
"""


def labels(interface: Interface, name: str, image: str, *extra: str, **style: str) -> Element:
    """The Labels tag. `extra` names further attributes to keep from the user's Label tags."""
    tags = [E.Label(**each) for each in class_attributes(interface, *LOOKS, *extra)]
    # The editor selects this label again when the image has loaded, on top of any other.
    if len(tags) == 1:
        tags[0].set("selected", "true")
    return E.Labels(*tags, name=name, toName=image, **style)


def with_reminder(labels: Element) -> Element:
    """The Labels tag, beside a reminder that shows while no class is selected."""
    reminder = E.View(notice("Pick a class"), className="askbox-pick")
    return E.View(reminder, labels, className="askbox-picker")


def class_required(shape: str, image: str) -> Element:
    """Makes Submit stop at a shape without a class, and select it.

    This is a required per-region choice that nobody can make. The editor excuses a region whose
    label comes from another tag than `whenTagName`, which is every region that has a label.
    """
    name = f"askbox_{shape}_needs_class"
    required = E.Choices(
        E.Choice(value=name, hotkey=unused_hotkey("0")),
        name=name,
        toName=image,
        perRegion="true",
        visibleWhen="region-selected",
        whenTagName=name,
        required="true",
        requiredMessage=f"The selected {shape} has no class. Pick its class, or delete it.",
    )
    return E.View(required, style="display:none")


def only_class(item: Json | None, interface: Interface) -> int | None:
    """The class of a Labels result; None unless it names exactly one."""
    names = set(item["value"].get("labels") or ()) if item else set()
    name = names.pop() if len(names) == 1 else None
    return interface.classes.index(name) if name in interface.classes else None
