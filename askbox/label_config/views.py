"""What annotators see in each kind of task.

A hidden choice, set by each task's prediction, picks the template. Without it, a task opens in
the project's own. Every template has its own Image tag, so a hidden tool's hotkey cannot draw.
"""

from lxml.builder import E

from askbox.answers import Kind
from askbox.boxes import SHORTLIST
from askbox.label_config import interface as names
from askbox.label_config.crops import COLUMNS, CROP_WH, ROWS, TILE_WH
from askbox.label_config.interface import Element, Interface

MODES = (Kind.CLICKS.value, Kind.YES_NO.value, Kind.CLASS.value, names.GRID_MODE)
MANY_CLASSES = 10  # from here on, the number keys run out
MAX_NAMED = 40  # characters of class names in a heading
TILE_KEYS = "1234qwerasdf"  # laid out as the tiles are
PROMPT = "$askbox.prompt"

# The editor has no grid, so plain choices are stretched over the tiles of one picture.
GRID_STYLE = f"""
.askbox-grid {{ position: relative; width: {COLUMNS * TILE_WH[0] + 80}px; }}
.askbox-tiles {{ position: absolute; top: 0; left: 0; z-index: 50; }}
.askbox-tiles .lsf-choices {{ display: grid; gap: 0; margin: 0;
  grid-template-columns: repeat({COLUMNS}, {TILE_WH[0]}px); }}
.askbox-tiles .lsf-choice, .askbox-tiles .lsf-choice__item {{ margin: 0; padding: 0; }}
.askbox-tiles .ant-checkbox-wrapper {{ position: relative; margin: 0; font-size: 0;
  width: {TILE_WH[0]}px; height: {TILE_WH[1]}px; box-shadow: inset 0 0 0 1px white; }}
.askbox-tiles .ant-checkbox-wrapper span {{ opacity: 0; }}
.askbox-tiles .ant-checkbox-wrapper-checked {{ background: rgba(200, 0, 30, 0.5); }}
.askbox-tiles .ant-checkbox-wrapper-checked::after {{ content: "\\2715"; visibility: visible;
  position: absolute; inset: 0; width: auto; text-align: center; color: white;
  font: 64px/{TILE_WH[1]}px sans-serif; }}
.askbox-grid .lsf-toolbar {{ display: none; }}
"""


def _when(condition: str, *modes: str) -> dict[str, str]:
    return {"visibleWhen": condition, "whenTagName": names.MODE, "whenChoiceValue": ",".join(modes)}


IN_BOX_MODE = _when("choice-unselected", *MODES)


def whole_image(classes: int) -> dict[str, str]:
    """An Image tag's attributes, so that it fits the window under the labels."""
    taken = 290 if classes < MANY_CLASSES else 370
    return {"zoom": "true", "zoomControl": "true", "maxHeight": f"calc(100vh - {taken}px)"}


def label_bar(labels: Element) -> list[Element]:
    """Many labels get a search box and a scroll bar, or they would push the image out of sight."""
    if len(labels) < MANY_CLASSES:
        return [labels]
    name = labels.get("name", "")
    search = E.Filter(
        name=f"{name}_search",
        toName=name,
        hotkey="shift+f",
        minlength="1",
        placeholder="Find a class",
    )
    return [search, E.View(labels, style="max-height: 84px; overflow-y: auto")]


def box_heading(interface: Interface) -> Element:
    text = f"Box every {_every(interface)} tightly, and fix or delete any wrong box."
    return E.View(E.Header(value=text, size="4"), className=names.ADDED_VIEW, **IN_BOX_MODE)


def smart_point(interface: Interface) -> Element:
    """Auto-Annotation's click."""
    point = E.KeyPoint(name=names.SMART_POINT, toName=interface.image, smartOnly="true")
    return E.View(point, className=names.ADDED_VIEW, style="display:none")


def templates(interface: Interface) -> Element:
    # Without a hotkey of its own, a mode would be dealt one that people press.
    modes = [E.Choice(value=mode, hotkey=f"ctrl+alt+shift+{6 + i}") for i, mode in enumerate(MODES)]
    return E.View(
        E.View(
            E.Choices(*modes, name=names.MODE, toName=interface.image),
            style="display:none",
        ),
        _clicks(interface),
        _question(interface),
        _grid(interface),
        className=names.ADDED_VIEW,
    )


def _every(interface: Interface) -> str:
    *others, last = interface.titles
    text = f"{', '.join(others)} and {last}" if others else last
    fits = len(text) <= MAX_NAMED and "$" not in text  # the editor would read $ as a data key
    return text if fits else "object of the listed classes"


def _shown(label: dict[str, str], *extra: str) -> dict[str, str]:
    return {key: value for key, value in label.items() if key in ("value", "alias", *extra)}


def _clicks(interface: Interface) -> Element:
    labels = [E.Label(**_shown(label, "hotkey", "background")) for label in interface.labels]
    labels[0].set("selected", "true")
    hint = ", with its class selected." if len(labels) > 1 else "."
    return E.View(
        E.Header(value=f"Click once on the centre of every {_every(interface)}{hint}", size="4"),
        # Unlike KeyPointLabels, these keep the class selected and built-in exports right.
        *label_bar(
            E.Labels(*labels, name=names.POINT_LABEL, toName=names.CLICK_IMAGE, opacity="1")
        ),
        E.KeyPoint(name=names.POINT, toName=names.CLICK_IMAGE, strokeWidth="6", smart="false"),
        E.Image(
            name=names.CLICK_IMAGE, value=f"${interface.image_key}", **whole_image(len(labels))
        ),
        **_when("choice-selected", Kind.CLICKS),
    )


def _question(interface: Interface) -> Element:
    common = {
        "toName": names.QUESTION_IMAGE,
        "choice": "single-radio",
        "showInline": "true",
        "required": "true",
    }
    yes_no = E.Choices(
        E.Choice(value=names.YES, hotkey="y"),
        E.Choice(value=names.NO, hotkey="n"),
        name=names.YES_NO,
        requiredMessage="Choose Yes or No. If you cannot tell, press Skip.",
        **common,
    )
    which = E.Choices(
        *_class_choices(interface),
        name=names.CLASS,
        requiredMessage="Choose a class. If you cannot tell, press Skip.",
        **common,
    )
    picture = E.Image(
        name=names.QUESTION_IMAGE,
        value=f"${interface.image_key}",
        maxWidth=f"{CROP_WH[0]}px",
        zoom="false",
    )
    return E.View(
        E.Header(value=PROMPT, size="4"),
        E.View(
            E.View(picture, style=f"flex: 0 1 {CROP_WH[0] + 60}px; min-width: 0"),
            E.View(
                E.View(yes_no, **_when("choice-selected", Kind.YES_NO)),
                E.View(which, **_when("choice-selected", Kind.CLASS)),
                style=f"flex: 1 0 220px; max-height: {CROP_WH[1]}px; overflow-y: auto",
            ),
            style="display: flex; gap: 12px",
        ),
        **_when("choice-selected", Kind.YES_NO, Kind.CLASS),
    )


def _class_choices(interface: Interface) -> list[Element]:
    """With many classes, the number keys go to each question's own shortlist."""
    nothing = "None of these" + " (no object)" * ("None of these" in interface.titles)
    if len(interface.labels) < MANY_CLASSES:
        taken = {label.get("hotkey") for label in interface.labels}
        key = next((key for key in "0n" if key not in taken), "shift+n")
        return [
            *(E.Choice(**_shown(label, "hotkey")) for label in interface.labels),
            E.Choice(value=nothing, alias=names.NOTHING, hotkey=key),
        ]
    return [
        *(
            E.Choice(value=f"$askbox.titles[{i}]", alias=names.OPTION.format(i), hotkey=str(i + 1))
            for i in range(SHORTLIST)
        ),
        E.Choice(value="No class fits the box", alias=names.NOTHING, hotkey="0"),
        E.View(E.Header(value="All classes", size="5"), style="width: 100%"),
        *(E.Choice(**_shown(label)) for label in interface.labels),
    ]


def _grid(interface: Interface) -> Element:
    tiles = [
        E.Choice(value=f"Picture {place + 1}", alias=names.TILE.format(place), hotkey=key)
        for place, key in zip(range(COLUMNS * ROWS), TILE_KEYS, strict=True)
    ]
    width = f"{COLUMNS * TILE_WH[0]}px"
    return E.View(
        E.Style(GRID_STYLE),
        E.Header(value=PROMPT, size="4"),
        E.View(
            E.Image(
                name=names.GRID_IMAGE,
                value=f"${interface.image_key}",
                width=width,
                maxWidth=width,
                zoom="false",
            ),
            E.View(
                E.Choices(
                    *tiles,
                    name=names.GRID,
                    toName=names.GRID_IMAGE,
                    choice="multiple",
                    showInline="true",
                ),
                className="askbox-tiles",
            ),
            className="askbox-grid",
        ),
        **_when("choice-selected", names.GRID_MODE),
    )
