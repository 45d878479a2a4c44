"""benchmarks/validation.py, from made-up runs."""

from types import SimpleNamespace

from benchmarks.validation import rounds_from, row


def result(minutes, truth, *figures, policy="auto"):
    figure, low, high = figures or (None, None, None)
    return SimpleNamespace(
        policy=policy,
        seed=0,
        round=int(minutes),
        hours=minutes / 60,
        map50=truth,
        validation_map50=figure,
        validation_low=low,
        validation_high=high,
        validation_share=minutes / 300,
    )


def test_a_round_without_a_figure_counts_as_outside_the_interval():
    results = [
        result(4, 10, 90, 80, 99),
        result(9, 50),
        result(15, 60, 62, 55, 70),
        result(30, 70, 60, 55, 65),
        result(30, 0, 60, 55, 65, policy="boxes"),
    ]
    found = row("set", rounds_from(results, "auto", 10))
    assert found == ["set", "3", "67%", "33%", "6.0", "-4.0", "12.5", "6%", "10%"]
