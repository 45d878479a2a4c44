"""Brief training, for tests that need rounds but no good model. As a script, it is askbox."""

import pytest

from askbox.cli import main

BRIEF = {
    "heads.ensemble.MIN_STEPS": 40,
    "heads.ensemble.EPOCHS": 0,
    "heads.edges.STEPS": 40,
    "heads.edges.TRAINING_BOXES": 300,
    "features.flips.ALL_MIRRORS_FOR": 1,
    "weak.click_boxer.SAMPLE_OBJECTS": 5,
}


def train_briefly(monkeypatch):
    for name, value in BRIEF.items():
        monkeypatch.setattr(f"askbox.detector.{name}", value)


if __name__ == "__main__":
    train_briefly(pytest.MonkeyPatch())
    main()
