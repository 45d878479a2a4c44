"""The view of a work project's box tasks: the user's own config, with askbox's box tool in it."""

from lxml import etree
from lxml.builder import E

from askbox.label_config.interface import Element, find
from askbox.label_config.user_config import COLOURS
from askbox.questions import boxes, class_picker, page
from askbox.questions.interface import Interface

AUTOMATIC_HOTKEYS = "1234567890qwetasdfgzxcvbyiopjklnm"  # in the order that the editor deals them
BARE_TOOLS = ("Rectangle", "Ellipse", "Polygon", "KeyPoint", "Brush", "Bitmask", "Vector")
TOOLS = (*BARE_TOOLS, *(f"{tool}Labels" for tool in BARE_TOOLS), "MagicWand")


def pin_hotkeys(theirs: Element) -> None:
    """Writes down the hotkeys that the user's project deals, which askbox's would shift."""
    taken = {tag.get("hotkey") for tag in theirs.iter(etree.Element)}
    free = (key for key in AUTOMATIC_HOTKEYS if key not in taken)
    keyless = (tag for tag in find(theirs, "Label", "Choice") if not tag.get("hotkey"))
    for tag, key in zip(keyless, free, strict=False):
        tag.set("hotkey", key)


def colour_labels(theirs: Element) -> None:
    """Gives strong colours to the first labels that have none. The editor's own are pale."""
    labels = [{name.lower(): text for name, text in tag.items()} for tag in find(theirs, "Label")]
    free = (c for c in COLOURS if all(label.get("background") != c for label in labels))
    for tag, label in zip(find(theirs, "Label"), labels, strict=True):
        if "background" not in label and (colour := next(free, None)):
            tag.set("background", colour)


def box_view(theirs: Element, own: Interface, work: Interface, shown: dict[str, str]) -> Element:
    """Takes `theirs` apart. `shown` holds the attributes of a View that shows in box tasks."""
    view = E.View(boxes.template(work), theirs, **shown)
    named = {tag.get("name"): tag for tag in view.iter(etree.Element)}
    _copy(named[own.box_control], named[boxes.BOX], "canrotate", "snap")
    _replace_controls(theirs, named[own.box_control], named[own.label_control], work)

    # The Move tool stays selected when a class is picked, so its key would stop all drawing.
    defaults = {**page.whole_image(len(work.labels)), "selectionControl": "false"}
    given = {name.lower() for name in named[own.image].attrib}
    named[own.image].attrib.update({k: v for k, v in defaults.items() if k.lower() not in given})

    for tool in find(theirs, *TOOLS):  # Auto-Annotation answers only askbox's own point
        tool.set("smart", "false")
    if not any(tool.get("toName") == own.image for tool in find(theirs, *BARE_TOOLS, "MagicWand")):
        view.append(class_picker.class_required("box", own.image))  # or their shapes need one too
    _spell_by_key(theirs, dict(zip(own.classes, work.classes, strict=True)))

    # A required control inside these cannot see that the views around them are hidden.
    for holder in find(theirs, "Panel", "Repeater"):
        holder.append(E.View(*holder, **shown))
    return view


def _replace_controls(theirs: Element, box: Element, labels: Element, work: Interface) -> None:
    """Puts askbox's class buttons where the user's were, and drops the user's box tool."""
    ours = boxes.labels(work)
    _copy(labels, ours, "showinline")
    picker = class_picker.with_reminder(ours)
    has_search = any(tag.get("toName") == work.label_control for tag in find(theirs, "Filter"))
    for tag in [picker] if has_search else page.label_bar(ours, picker):
        labels.addprevious(tag)
    for tag in {box, labels}:
        if (parent := tag.getparent()) is not None:
            parent.remove(tag)


def _spell_by_key(theirs: Element, keys: dict[str, str]) -> None:
    """Conditions on a region's class compare with what results store."""
    for tag in theirs.iter(etree.Element):
        for name, value in tag.items():
            if name.lower() == "whenlabelvalue":
                classes = [value] if value in keys else value.split(",")
                tag.set(name, ",".join(keys.get(each, each) for each in classes))


def _copy(source: Element, target: Element, *names: str) -> None:
    """The editor ignores the case of attribute names, so `names` are in lower case."""
    target.attrib.update({name: value for name, value in source.items() if name.lower() in names})
