"""The command that runs a model on files. It works in the light install."""

import math
from pathlib import Path
from typing import Annotated

import typer

from askbox.cli.common import checked_score
from askbox.cli.console import say, track, warn
from askbox.core.errors import AskboxError


def detect(
    model: Annotated[
        Path, typer.Argument(help="The folder that `askbox model` wrote, or a trained model's.")
    ],
    images: Annotated[list[Path], typer.Argument(help="Images, videos or folders of them.")],
    out: Annotated[Path, typer.Option(help="The COCO file to write.")],
    draw: Annotated[Path | None, typer.Option(help="A folder for copies with the boxes.")] = None,
    min_score: Annotated[
        float | None,
        typer.Option(
            callback=checked_score,
            help="Keep a box once for each class that has at least this score.",
            show_default="each class's threshold",
        ),
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(help="The frames to take from each second of video.", show_default="all"),
    ] = None,
) -> None:
    """Run a model on images and videos, without Label Studio."""
    if fps is not None and not 0 < fps < math.inf:
        raise AskboxError("--fps must be a number above 0, as in 0.5.")
    from askbox.datasets.detections import write_detections
    from askbox.detector.standalone import Detector

    count, boxes, problems = write_detections(
        Detector.load(model), images, out, draw, min_score, track, fps
    )
    for path, problem in problems.items():
        warn(f"Skipped {path}: {problem}")
    say(f"Wrote {boxes} boxes on {count} images to {out}.")
