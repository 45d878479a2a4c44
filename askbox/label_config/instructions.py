"""A work project's instructions: the user's own, then what counts as tight enough."""

import re

START, END = '<section class="askbox-instructions">', "</section>"
OBJECT = (30, 25, 60, 50)  # left, top, width and height in a picture of 120 x 100 pixels
EXAMPLES = (
    ("Yes: tight", (28, 23, 64, 54)),
    ("Yes: a little loose", (24, 19, 70, 60)),
    ("No: too loose", (8, 6, 104, 88)),
    ("No: half is cut off", (28, 23, 32, 54)),
    ("No: misplaced", (52, 40, 62, 52)),
)
STYLE = """
.askbox-examples { display: flex; flex-wrap: wrap; gap: 4px; margin: 10px 0; zoom: 0.82 }
.askbox-examples figure { width: 120px; margin: 0; text-align: center; font-size: 14px }
.askbox-examples figure div { position: relative; height: 100px; background: #303030 }
.askbox-examples i { position: absolute; background: #6fb1e8; border-radius: 50% }
.askbox-examples b { position: absolute; box-sizing: border-box; border: 2px solid #ffe600 }
"""


def with_examples(instructions: str | None) -> str:
    """The user's instructions, followed by askbox's.

    The pictures are a style sheet, since Label Studio drops inline images and style attributes.
    """
    places = {"object": OBJECT, **{f"box-{i}": box for i, (_, box) in enumerate(EXAMPLES)}}
    style = STYLE + "".join(
        ".askbox-{} {{ left: {}px; top: {}px; width: {}px; height: {}px }}\n".format(name, *place)
        for name, place in places.items()
    )
    pictures = "".join(
        f'<figure><div><i class="askbox-object"></i><b class="askbox-box-{i}"></b></div>'
        f"{caption}</figure>"
        for i, (caption, _) in enumerate(EXAMPLES)
    )
    return (
        f"{without_examples(instructions)}{START}<style>{style}</style>"
        "<p>The line at the top of each task says what to do. Ctrl+Enter submits.</p>"
        "<p><b>Does a box fit?</b> It must hold most of one object, and little else.</p>"
        f'<div class="askbox-examples">{pictures}</div>'
        "<p><b>Boxes and clicks</b> cover every object in the image. Click the middle of where "
        "its box would be. If there is no object, just submit.</p>"
        "<p><b>If some boxes are already there</b>, add the others. The model often leaves whole "
        "classes for you to draw, since it learns more from your boxes.</p>"
        "<p><b>In a grid</b>, click the wrong pictures. Point at a picture's + to enlarge it, and "
        "click its ? if you cannot tell.</p>"
        "<p><b>To see class names on the boxes</b>, open the settings under the image and turn on "
        "Show region labels.</p>"
        f"<p><b>Skip</b> means that you cannot tell. It never means no.</p>{END}"
    )


def without_examples(instructions: str | None) -> str:
    """The user's part. Version 0.2.0 added askbox's part to the user's own project."""
    return re.sub(f"{re.escape(START)}.*?{re.escape(END)}", "", instructions or "", flags=re.DOTALL)
