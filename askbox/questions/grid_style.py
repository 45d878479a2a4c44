"""The style sheet that lays a grid's choices over its picture.

Every size is a share of the grid, which fits the window. Label Studio escapes > and & in a style
sheet, so no rule may use them.
"""

from askbox.questions.crops import COLUMNS, ROWS, TILE_WH

_WIDTH, _HEIGHT = COLUMNS * TILE_WH[0], ROWS * TILE_WH[1]
_TAKEN = 190  # pixels of the window's height, by the editor's bars and the heading

_LAYOUT = f"""
.askbox-grid {{ position: relative; overflow: hidden; aspect-ratio: {_WIDTH} / {_HEIGHT};
  width: min(100%, max(100vh - {_TAKEN}px, 240px) * {_WIDTH} / {_HEIGHT}); background: #303030 }}
.askbox-mosaic, .askbox-tiles {{ position: absolute; inset: 0 }}
.askbox-mosaic {{ transform-origin: 0 0 }}
.askbox-tiles {{ z-index: 50 }}
.askbox-tiles .lsf-choices {{ display: grid; height: 100%; gap: 0; margin: 0;
  grid-template: repeat({ROWS}, 1fr) / repeat({COLUMNS}, 1fr) }}
"""

_TILES = """
.askbox-tile { position: relative; box-shadow: inset 0 0 0 1px white }
.askbox-tile .lsf-choice, .askbox-tile .lsf-choice__item { position: static; margin: 0; padding: 0 }
.askbox-tile label { position: absolute; inset: 0; margin: 0 !important; padding: 0 !important;
  color: white; font: inherit !important }
.askbox-tile label span { position: absolute; opacity: 0; width: 0; height: 0; padding: 0;
  overflow: hidden }
.askbox-tile label::after { position: absolute; inset: 0; width: auto; margin: 0; display: grid;
  place-items: center; visibility: visible }
.askbox-wrong, .askbox-unsure:has(input:checked) { position: absolute; inset: 0; width: auto;
  height: auto; font: 56px sans-serif }
.askbox-wrong:has(input:checked) { background: rgba(200, 0, 30, 0.5) }
.askbox-wrong:has(input:checked) label::after { content: "\\2715" }
.askbox-tile:has(.askbox-unsure input:checked) .askbox-wrong { opacity: 0 }
.askbox-key, .askbox-unsure, .askbox-enlarge { position: absolute; width: 22px; height: 22px;
  font: bold 14px/22px sans-serif; text-align: center; color: white;
  background: rgba(0, 0, 0, 0.65) }
.askbox-key { top: 1px; left: 1px; pointer-events: none }
.askbox-unsure { top: 1px; right: 1px }
.askbox-unsure label::after { content: "?"; line-height: 1 }
.askbox-enlarge { bottom: 1px; right: 1px; cursor: zoom-in }
.askbox-enlarge::after { content: "+" }
"""

# A task's titles name the places that hold a picture. Grids of 0.2.0 have no titles.
_EMPTY_PLACES = """
.askbox-tiles:has(.askbox-wrong input:not([name=''])) .askbox-tile:has(input[name='']) {
  display: none }
"""


def _enlarged(place: int) -> str:
    """While the mouse rests on a tile's +, that tile fills the grid's height."""
    row, column = divmod(place, COLUMNS)
    left, top = 100 * column / COLUMNS, 100 * row / ROWS
    right, bottom = 100 - left - 100 / COLUMNS, 100 - top - 100 / ROWS
    margin = 50 * (1 - ROWS / COLUMNS)
    return (
        f".askbox-grid:has(.askbox-enlarge-{place}:hover) .askbox-mosaic {{"
        f" clip-path: inset({top:.2f}% {right:.2f}% {bottom:.2f}% {left:.2f}%);"
        f" transform: translate({margin - ROWS * left:.2f}%, {-ROWS * top:.2f}%) scale({ROWS}) }}\n"
    )


# The delay keeps a mouse that only passes over a + from enlarging anything.
_ENLARGING = """
.askbox-grid:has(.askbox-enlarge:hover) :is(.askbox-mosaic, .askbox-tiles) {
  transition: all 0s 0.2s allow-discrete }
.askbox-grid:has(.askbox-enlarge:hover) .askbox-tiles { opacity: 0 }
""" + "".join(map(_enlarged, range(COLUMNS * ROWS)))

STYLE = _LAYOUT + _TILES + _EMPTY_PLACES + _ENLARGING
