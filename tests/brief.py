"""Less training than askbox's own, so that tests end sooner. As a script, it is a brief askbox."""

import pytest

from askbox.cli import main

SHORT = {  # enough for a good model of the generated shapes
    "heads.ensemble.MIN_STEPS": 100,
    "heads.ensemble.EPOCHS": 1,
    "heads.edges.STEPS": 80,
    "heads.edges.TRAINING_BOXES": 400,
    "features.flips.ALL_MIRRORS_FOR": 2,
    "weak.click_boxer.SAMPLE_OBJECTS": 5,
}
BRIEF = SHORT | {  # for tests that need rounds, but no good model
    "heads.ensemble.MIN_STEPS": 40,
    "heads.ensemble.EPOCHS": 0,
    "heads.edges.STEPS": 40,
    "features.flips.ALL_MIRRORS_FOR": 0,
    "features.flips.ONE_MIRROR_FOR": 2,
    "features.flips.MIRRORED_OBJECTS": 0,
}


def shorten_training(monkeypatch, constants):
    for name, value in constants.items():
        monkeypatch.setattr(f"askbox.detector.{name}", value)


if __name__ == "__main__":
    shorten_training(pytest.MonkeyPatch(), BRIEF)
    main()
