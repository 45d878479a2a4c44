from pathlib import Path

import pytest

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.core.settings import Settings
from askbox.label_config.state import State


def test_values_are_read_as_people_type_them():
    typed = {
        " Gamma": " 0.25",
        "POLICY": "Soft-Switch ",
        "nop-epsilon": "Auto",
        "hard_switch": "yes",
    }
    assert (
        Settings(nop_epsilon=0.5).changed(typed).model_dump()
        == Settings(gamma=0.25, policy="soft-switch", hard_switch=True).model_dump()
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gamma": 2}, "gamma must be a number from 0 to 1, not 2"),
        ({"delta": "nan"}, "delta must be a number from 0 to 1"),
        ({"delta": "0,5"}, "delta must be a number from 0 to 1, not '0,5'"),
        ({"gamma": True}, "gamma must be a number"),
        ({"gamma": "auto"}, "gamma must be a number from 0 to 1, not 'auto'"),
        ({"cem_neighbours": 2.5}, "cem_neighbours must be a whole number from 1 to 50"),
        ({"policy": "best"}, "policy must be one of auto, boxes"),
        ({"gama": 0.2}, r"no setting 'gama' \(did you mean gamma\?\)"),
        ({"nop_aspect_min": 3}, "nop_aspect_min must not exceed nop_aspect_max"),
    ],
)
def test_a_bad_value_is_named_with_its_range(changes, message):
    with pytest.raises(AskboxError, match=message):
        Settings().changed(changes)


def test_the_latest_edit_wins_between_the_command_and_the_model_settings():
    state = (
        State()
        .with_extra_params('{"gamma": 0.5, "delta": 0.6}', "work")
        .with_settings({"gamma": 0.3})
    )
    state = state.with_extra_params({"gamma": 0.5, "delta": 0.7}, "work")
    assert (state.settings.gamma, state.settings.delta) == (0.3, 0.7)
    state = state.with_extra_params(" \r\n", "work")
    assert (state.settings.gamma, state.settings.delta) == (0.3, Settings().delta)


@pytest.mark.parametrize(
    "text", ["gamma=0.2", "[1]", '{"gamma": 7}', "[" * 5000, " " * 20_000 + "{}"], ids=range(5)
)
def test_bad_model_settings_are_refused(text):
    with pytest.raises(AskboxError):
        State().with_extra_params(text, "work")


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in manual] == []


def test_the_saved_token_goes_only_to_the_saved_server(tmp_path, monkeypatch):
    (tmp_path / "env").write_text(
        "LABEL_STUDIO_URL=http://127.0.0.1:1\nLABEL_STUDIO_API_KEY=saved\n"
    )
    monkeypatch.setenv("ASKBOX_HOME", str(tmp_path))
    assert Environment.load().label_studio_api_key.get_secret_value() == "saved"
    monkeypatch.setenv("LABEL_STUDIO_URL", "http://127.0.0.1:2")
    assert Environment.load().label_studio_api_key is None
