"""`askbox eval`. It imports nothing that an installation for running models lacks."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from askbox.cli.console import say, track, warn

if TYPE_CHECKING:
    from askbox.evaluation.scorecard import Scorecard

DATASET_HELP = "A COCO, YOLO, VOC or labelme folder, file or zip."

AsJson = Annotated[bool, typer.Option("--json", help="Print it as JSON.")]
Form = Annotated[
    str | None,
    typer.Option("--format", help="coco, yolo, voc or labelme.", show_default="detected"),
]
Images = Annotated[Path | None, typer.Option(help="The folder or zip file of the images.")]
Split = Annotated[
    str | None, typer.Option(help="test, val, train or all.", show_default="test, or else val")
]
SkipUnreadable = Annotated[
    bool, typer.Option("--skip-unreadable", help="Leave out missing and damaged images.")
]


def eval_(
    model: Annotated[Path, typer.Argument(help="A model's folder.")],
    dataset: Annotated[Path, typer.Argument(help=DATASET_HELP)],
    as_json: AsJson = False,
    split: Split = None,
    form: Form = None,
    images: Images = None,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Score a saved model on labelled images, without Label Studio."""
    from askbox.datasets.scoring import evaluate

    card = evaluate(
        model,
        dataset,
        form,
        images=images,
        split=split,
        skip_unreadable=skip_unreadable,
        track=track,
    )
    for notice in card.notices:
        warn(notice)
    if as_json:
        typer.echo(json.dumps(asdict(card), indent=2))
    else:
        say_scorecard(card)


def say_scorecard(card: Scorecard) -> None:
    where = f" of the {card.split} split" if card.split else ""
    say(
        f"mAP50 {card.map50:.1f} (90% interval {card.map50_low:.1f} to {card.map50_high:.1f}), "
        f"mAP {card.map:.1f}, on {card.images} images{where}."
    )
    rows = [("Class", "Objects", "AP50", "AP", "Threshold", "Precision", "Recall")]
    for name, each in card.classes.items():
        ap = str(each.objects), f"{each.ap50:.1f}", f"{each.ap:.1f}"
        if each.threshold is None:
            rows.append((name, *ap, "-", "-", "0.00"))
        else:
            best = f"{each.threshold:.3f}", f"{each.precision:.2f}", f"{each.recall:.2f}"
            rows.append((name, *ap, *best))
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    say()
    for name, *cells in rows:
        say("  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)]))
