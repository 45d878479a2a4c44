"""The dashboard's tables and its chart."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, median

from matplotlib.figure import Figure

from askbox.core.answers import Kind
from askbox.evaluation.stats import Estimate
from askbox.label_config.tasks import Submission
from askbox.selectors.state import LoopState


@dataclass(frozen=True)
class AnnotatorRow:
    name: str
    answers: int
    skips: int
    pace: dict[Kind, float]  # median seconds for a question, or for an object in an image
    disagreement: float | None  # on tasks that others answered too
    second_looks: int  # at their images
    corrections: int


def annotator_rows(
    loop_state: LoopState, submissions: Sequence[Submission], names: Mapping[int, str]
) -> list[AnnotatorRow]:
    by_user = defaultdict(list)
    for each in submissions:
        by_user[each.user].append(each)
    counted = set(map(id, loop_state.answers))
    rows = []
    for user, own in by_user.items():
        answers = [each.answer for each in own if each.answer]
        seconds = defaultdict(list)
        for answer in answers:
            if answer.seconds:
                objects = max(len(answer.boxes) + len(answer.clicks), 1)
                seconds[answer.kind].append(answer.seconds / objects)
        shared = [each.disagreement for each in own if each.disagreement is not None]
        images = {a.image for a in answers if not a.kind.is_question and id(a) in counted}
        rows.append(
            AnnotatorRow(
                names.get(user or 0, f"User {user}" if user else "Imported"),
                len(answers),
                len(own) - len(answers),
                {kind: median(each) for kind, each in seconds.items()},
                mean(shared) if shared else None,
                sum(len(loop_state.labels[image].reviewed) for image in images),
                sum(loop_state.labels[image].corrections for image in images),
            )
        )
    return sorted(rows, key=lambda row: -row.answers)


def chart(curve: Sequence[tuple[float, Estimate]], target: float, title: str) -> str | None:
    """mAP and its interval against human hours, as a data URL."""
    points = [(hours, e.map50, e.map50 - e.low, e.high - e.map50) for hours, e in curve]
    if not points:
        return None
    hours, scores, *margins = zip(*points, strict=True)
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    axes.errorbar(hours, scores, margins, fmt="o-", c="#2456c9", ecolor="#a9bdee", capsize=3)
    if target:
        axes.axhline(target, c="grey", ls="--", lw=1)
    axes.set(xlabel="Human hours", ylabel=title, xlim=(0, None), ylim=(0, 102))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
