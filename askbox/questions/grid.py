"""Up to twelve yes/no questions about one class, on one page."""

from collections.abc import Iterable
from itertools import groupby

from lxml.builder import E

from askbox.core.answers import Answer, Ask, Kind
from askbox.core.costs import Costs
from askbox.questions import yes_no
from askbox.questions.crops import COLUMNS, ROWS, TILE_CONTEXT, TILE_WH, crop_around, mosaic
from askbox.questions.grid_style import STYLE
from askbox.questions.interface import Interface
from askbox.questions.page import MODE as MODE_TAG
from askbox.questions.page import (
    PICTURE,
    PLAIN_PICTURE,
    PROMPT,
    QUESTION_IMAGE,
    TITLE,
    Element,
    Page,
    Pictures,
    heading,
    mode_result,
    shown_in,
    unused_hotkey,
)
from askbox.questions.results import Json, choice, choices

MODE = f"{QUESTION_IMAGE}_grid"
GRID, GRID_IMAGE = "askbox_grid", "askbox_image_grid"
TILE, UNSURE = "askbox_tile_{}", "askbox_unsure_{}"  # "no" and "can't tell", by place in the grid
TILE_KEYS = "1234qwerasdf"  # laid out as the tiles are
MIN_TILES, MAX_TILES = 3, COLUMNS * ROWS


def template(interface: Interface) -> Element:
    """The editor has no grid, so plain choices are stretched over the tiles of one picture."""
    picture = E.Image(name=GRID_IMAGE, value=PICTURE, maxHeight="none", **PLAIN_PICTURE)
    tiles = E.Choices(
        *map(_tile, range(MAX_TILES)), name=GRID, toName=GRID_IMAGE, choice="multiple"
    )
    return E.View(
        E.Style(STYLE),
        heading(PROMPT),
        E.View(
            E.View(picture, className="askbox-mosaic"),
            E.View(tiles, className="askbox-tiles"),
            className="askbox-grid",
        ),
        className="askbox-question",
        **shown_in(MODE),
    )


def _tile(place: int) -> Element:
    key = TILE_KEYS[place]
    wrong = E.Choice(value=TITLE.format(place), alias=TILE.format(place), hotkey=key)
    unsure = E.Choice(value="Can't tell", alias=UNSURE.format(place), hotkey=unused_hotkey(key))
    return E.View(
        E.View(wrong, className="askbox-wrong"),
        E.View(unsure, className="askbox-unsure"),
        E.View(E.Header(value=key, style="font: inherit; color: inherit"), className="askbox-key"),
        E.View(className=f"askbox-enlarge askbox-enlarge-{place}"),
        className="askbox-tile",
    )


def page(ask: Ask, interface: Interface, pictures: Pictures) -> Page:
    title = interface.titles[ask.tiles[0].boxes[0].label or 0]
    tiles = [
        crop_around(pictures(tile.image), tile.boxes[0].xyxy, TILE_WH, TILE_CONTEXT)
        for tile in ask.tiles
    ]
    prompt = f"Click each picture whose box does not fit one {title}, then submit."
    return Page(prompt, mosaic(tiles), tuple(TILE_KEYS[: len(tiles)]))


def prediction(ask: Ask, interface: Interface) -> list[Json]:
    return [mode_result(MODE, interface)]


def read(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    if choice(result, MODE_TAG) != MODE:  # nobody saw it as a grid
        return [None] * len(ask.tiles)
    marked = choices(result, GRID)
    return [
        None if UNSURE.format(i) in marked else yes_no.verdict(tile, TILE.format(i) not in marked)
        for i, tile in enumerate(ask.tiles)
    ]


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
