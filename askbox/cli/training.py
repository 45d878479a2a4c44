"""The commands that make a model once and exit."""

from pathlib import Path
from typing import Annotated

import typer

from askbox.cli.common import ProjectId, networks, open_project
from askbox.cli.console import say, track, warn
from askbox.core.errors import AskboxError
from askbox.detector.shipping.card import ShippedCard, check_replaceable
from askbox.ml_backend.service.settings import adopt_extra_params


def train(project_id: ProjectId) -> None:
    """Run one round now: train, choose the next tasks and publish them."""
    project = open_project(project_id)
    adopt_extra_params(project)
    if problem := project.ledger.note("settings_error"):
        warn(problem)
    from askbox.ml_backend.service.rounds import train_now

    say(f"Project {project.id}: {train_now(project, networks(project.environment), track)}.")


def model(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A project's number, or a model's folder.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for model.onnx and model.json.")],
    small: Annotated[
        bool, typer.Option("--small", help="Teach a small, fast model, and write that.")
    ] = False,
) -> None:
    """Write the model as one ONNX file, which runs anywhere without PyTorch."""
    check_replaceable(out := out.expanduser())
    if source.strip().isdecimal():
        project = open_project(int(source))
        from askbox.ml_backend.service.shipping import ship

        card = ship(project, out, track, small)
    elif small:
        raise AskboxError("--small learns from a project's images, so give a project's number.")
    else:
        from askbox.detector.shipping.conversion import convert

        card = convert(Path(source).expanduser(), out, track)
    say(f"Wrote model.onnx and model.json to {out}. {_accuracy(card)}")


def _accuracy(card: ShippedCard) -> str:
    if card.accuracy is None and card.agreement is not None:
        return (
            f"Against the best model's boxes it has an mAP50 of {card.agreement:.1f}; "
            "`askbox eval` scores it on labelled images."
        )
    if (measured := card.accuracy) is None:
        return "Its accuracy has not been measured; `askbox eval` scores it on labelled images."
    return f"Expect an mAP50 of {measured.map50:.1f} ({measured.low:.1f} to {measured.high:.1f})."
