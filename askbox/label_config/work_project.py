"""What a work project is set up with: its config, and the fields that follow the user's project."""

from copy import deepcopy

from lxml import etree
from lxml.builder import E

from askbox.label_config.classes import ClassTable
from askbox.label_config.instructions import with_examples
from askbox.label_config.interface import Element, as_text, parse
from askbox.label_config.work_config import work_config
from askbox.questions.page import unused_hotkey
from askbox.questions.results import Json

SIGN = " The work project of project {}. askbox writes this config: edit that project's. "
MAX_TITLE = 50
RETIRED = "askbox-retired"  # the class of a hidden View


def config_for(project_id: int, theirs: Element, classes: ClassTable, current: str = "") -> str:
    """The work project's config, in place of its `current` one.

    Label Studio refuses a config without a control that stored answers use. So a control that the
    user has taken out stays, hidden and optional.
    """
    root = parse(work_config(theirs, classes.keys, classes.generation))
    names = {tag.get("name") for tag in root.iter(etree.Element)}
    is_ours = SIGN.format(project_id) in current
    retired = [
        E(str(tag.tag), *map(deepcopy, tag), name=tag.get("name", ""), toName=tag.get("toName", ""))
        for tag in (parse(current).iter(etree.Element) if is_ours else ())
        if tag.get("name") not in names and tag.get("toName") in names - {None}
        if tag.tag != "Filter"
    ]
    for option in (each for tag in retired for each in tag.iter("Label", "Choice")):
        option.set("hotkey", unused_hotkey("0"))
        option.attrib.pop("selected", None)
    if retired:
        root.append(E.View(*retired, className=RETIRED, style="display:none"))
    root.insert(0, etree.Comment(SIGN.format(project_id)))
    return as_text(root)


def followed_fields(theirs: Json) -> Json:
    """The work project's fields that come from the user's project."""
    suffix = ": askbox tasks"
    return {
        "title": (theirs["title"] or "Project")[: MAX_TITLE - len(suffix)] + suffix,
        "expert_instruction": with_examples(theirs["expert_instruction"]),
        **{name: theirs[name] for name in ("maximum_annotations", "skip_queue", "color")},
    }
