"""The headline of benchmarks/table.py, from made-up runs."""

from pathlib import Path
from types import SimpleNamespace

from askbox.simulation.runner import Budget
from benchmarks import table


def run(budget_minutes, rounds, is_over=True):
    results = [
        SimpleNamespace(policy="auto", hours=m / 60, map50=ap, map=ap / 2, core_seconds=1)
        for m, ap in rounds.items()
    ]
    stage = None if is_over else object()
    return SimpleNamespace(budget=Budget(budget_minutes / 60), results=results, stage=stage)


def test_the_headline_averages_only_what_every_domain_set_has_reached(monkeypatch):
    runs = {name: [run(120, {9: 20, 29: 40, 119: 60})] for name in table.DOMAINS}
    runs["chess"] = [run(120, {9: 20, 29: 40, 50: 50}, False), run(30, {12: 30, 30: 60})]
    monkeypatch.setattr(
        table, "read_runs", lambda folder: runs.get(folder.name.removesuffix("-headline"), [])
    )
    rows = {row[0]: row[2:] for row in table.headline_rows(Path())}
    assert rows["chess"] == ["10.0 / 5.0", "50.0 / 25.0", "", ""]
    assert rows["bccd"] == ["20.0 / 10.0", "40.0 / 20.0", "", "60.0 / 30.0"]
    assert rows["domain sets"] == ["18.0 / 9.0", "42.0 / 21.0", "", ""]
    assert "voc07" not in rows
