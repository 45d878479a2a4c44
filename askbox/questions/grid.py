"""Up to twelve yes/no questions about one class, on one page."""

from collections.abc import Iterable
from itertools import groupby

from lxml.builder import E

from askbox.core.answers import Answer, Ask, Kind
from askbox.core.costs import Costs
from askbox.questions import yes_no
from askbox.questions.crops import COLUMNS, ROWS, TILE_CONTEXT, TILE_WH, crop_around, mosaic
from askbox.questions.interface import Interface
from askbox.questions.page import MODE as MODE_TAG
from askbox.questions.page import (
    PROMPT,
    QUESTION_IMAGE,
    Element,
    Page,
    Pictures,
    mode_result,
    shown_in,
)
from askbox.questions.results import Json, choice, choices

MODE = f"{QUESTION_IMAGE}_grid"
GRID, GRID_IMAGE = "askbox_grid", "askbox_image_grid"
TILE = "askbox_tile_{}"  # by place in the grid
TILE_KEYS = "1234qwerasdf"  # laid out as the tiles are
MIN_TILES, MAX_TILES = 3, COLUMNS * ROWS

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


def template(interface: Interface) -> Element:
    tiles = [
        E.Choice(value=f"Picture {place + 1}", alias=TILE.format(place), hotkey=key)
        for place, key in zip(range(COLUMNS * ROWS), TILE_KEYS, strict=True)
    ]
    width = f"{COLUMNS * TILE_WH[0]}px"
    return E.View(
        E.Style(GRID_STYLE),
        E.Header(value=PROMPT, size="4"),
        E.View(
            E.Image(
                name=GRID_IMAGE,
                value=f"${interface.image_key}",
                width=width,
                maxWidth=width,
                zoom="false",
            ),
            E.View(
                E.Choices(
                    *tiles,
                    name=GRID,
                    toName=GRID_IMAGE,
                    choice="multiple",
                    showInline="true",
                ),
                className="askbox-tiles",
            ),
            className="askbox-grid",
        ),
        **shown_in(MODE),
    )


def page(ask: Ask, interface: Interface, pictures: Pictures) -> Page:
    title = interface.titles[ask.tiles[0].boxes[0].label or 0]
    tiles = [
        crop_around(pictures(tile.image), tile.boxes[0].xyxy, TILE_WH, TILE_CONTEXT)
        for tile in ask.tiles
    ]
    prompt = f"Click each picture whose box does not fit one {title}, then submit."
    return Page(prompt, mosaic(tiles))


def prediction(ask: Ask, interface: Interface) -> list[Json]:
    return [mode_result(MODE, interface)]


def read(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    if choice(result, MODE_TAG) != MODE:  # nobody saw it as a grid
        return [None] * len(ask.tiles)
    wrong = choices(result, GRID)
    return [yes_no.verdict(tile, TILE.format(i) not in wrong) for i, tile in enumerate(ask.tiles)]


def price(answer: Answer, costs: Costs) -> float:
    """For one tile."""
    return yes_no.price(answer, costs)


def in_grids(asks: Iterable[Ask]) -> list[Ask]:
    """In each run of questions, those for a yes or no about one class come to share pages."""
    result: list[Ask] = []
    for _, run in groupby(asks, key=lambda ask: ask.kind.is_question):
        pages: list[list[Ask]] = []
        filling: dict[int | None, list[Ask]] = {}
        for ask in run:
            if ask.kind is not Kind.YES_NO:
                pages.append([ask])
            elif 0 < len(page := filling.get(ask.boxes[0].label, [])) < MAX_TILES:
                page.append(ask)
            else:
                pages.append([ask])
                filling[ask.boxes[0].label] = pages[-1]
        for page in pages:
            is_grid = len(page) >= MIN_TILES
            result += [Ask(Kind.YES_NO, page[0].image, tiles=tuple(page))] if is_grid else page
    return result
