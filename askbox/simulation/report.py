"""results.json, and the same as one self-contained page."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import mean

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from pydantic import TypeAdapter

from askbox.core.answers import Kind
from askbox.core.files import write_atomically
from askbox.simulation.curves import GOAL, by_policy, curve, describe_t90
from askbox.simulation.experiment import FULL, read_runs
from askbox.simulation.scoring import Result

Runs = Mapping[str, Sequence[Sequence[Result]]]  # by policy, seed and round

KIND_TITLES = {
    Kind.BOXES: "Box tasks",
    Kind.CLICKS: "Click tasks",
    Kind.YES_NO: "Yes/no",
    Kind.CLASS: "Class questions",
}


def write_report(folder: Path) -> list[Result]:
    """Covers every run in the folder, and returns their rounds."""
    saved = read_runs(folder)
    results = [result for run in saved for result in run.results]
    write_atomically(
        folder / "results.json", TypeAdapter(list[Result]).dump_json(results, indent=1)
    )
    runs = by_policy(results)
    last = {policy: [run[-1] for run in each] for policy, each in runs.items()}
    full = mean(each.map50 for each in last[FULL]) if FULL in last else None

    def row(title: str, value: Callable[[Result], float | None], form: str) -> list[str]:
        known = [[v for v in map(value, each) if v is not None] for each in last.values()]
        return [title, *(format(mean(each), form) if each else "" for each in known)]

    summary = [
        ["Seeds", *(str(len(each)) for each in last.values())],
        row("Human hours", lambda r: r.hours, ".2f"),
        row("ELTR", lambda r: r.eltr, ".3f"),
        row("mAP at IoU 0.5", lambda r: r.map50, ".1f"),
        row("As askbox estimated it", lambda r: r.validation_map50, ".1f"),
        row("The low end of its 90% interval", lambda r: r.validation_low, ".1f"),
        row("The high end", lambda r: r.validation_high, ".1f"),
        row("mAP over IoU 0.5 to 0.95", lambda r: r.map, ".1f"),
        row("Log-average miss rate", lambda r: r.miss_rate, ".1f"),
        row("The export's precision", lambda r: r.dataset_precision, ".1%"),
        row("The export's recall, of the whole pool", lambda r: r.dataset_recall, ".1%"),
        [
            "T90, hours",
            *(
                describe_t90([curve(run) for run in each], full) if full and p != FULL else ""
                for p, each in runs.items()
            ),
        ],
    ]
    asked = [
        *(row(title, _count_of(kind), ",.0f") for kind, title in KIND_TITLES.items()),
        row("Time on validation tasks", lambda r: r.validation_share or None, ".0%"),
        row("Answered yes", lambda r: r.yes_share, ".0%"),
        row("Click-made boxes at IoU 0.5", lambda r: r.click_quality, ".1%"),
        row("Second looks", lambda r: r.second_looks or None, ".0f"),
        row("Corrections by them", lambda r: r.corrections or None, ".0f"),
        row("NOP precision", lambda r: r.nop_precision, ".2%"),
        row("True negatives that NOP keeps", lambda r: r.nop_kept, ".0%"),
    ]
    classes = [row(name, _ap_of(name), ".1f") for name in (results[0].ap50 if results else ())]
    tables = {"At the end": summary, "What was asked": asked, "AP at IoU 0.5, by class": classes}
    templates = Environment(loader=PackageLoader("askbox.simulation", "."), autoescape=True)
    page = templates.get_template("report.html").render(
        conditions=saved[0].conditions,
        policies=list(runs),
        plot=base64.b64encode(plot(runs)).decode(),
        tables={title: [r for r in rows if any(r[1:])] for title, rows in tables.items()},
    )
    write_atomically(folder / "report.html", page.encode())
    return results


def plot(runs: Runs, title: str = "") -> bytes:
    """An SVG of accuracy against human time, one line for each run."""
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for index, (policy, seeds) in enumerate(item for item in runs.items() if item[0] != FULL):
        for place, run in enumerate(map(curve, seeds)):
            label = None if place else policy
            axes.plot(run.hours, run.map50, "o-", c=f"C{index}", ms=3, lw=1.3, label=label)
    if FULL in runs:
        full, hours = mean(run[-1].map50 for run in runs[FULL]), runs[FULL][0][-1].hours
        axes.axhline(full, c="black", lw=1, label=f"every image boxed ({hours:.1f} hours)")
        axes.axhline(GOAL * full, c="grey", lw=1, ls="--", label=f"{GOAL:.0%} of that")
    axes.set(xscale="log", xlabel="Simulated human hours", ylabel="mAP at IoU 0.5", title=title)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    if runs:
        axes.legend(loc="lower right")
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _count_of(kind: Kind) -> Callable[[Result], float]:
    return lambda result: result.answers.get(kind, 0)


def _ap_of(name: str) -> Callable[[Result], float]:
    return lambda result: result.ap50[name]
