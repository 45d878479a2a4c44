"""The settings that an admin chooses for one project."""

import difflib
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from askbox.core.errors import AskboxError

PolicyName = Literal[
    "auto",
    "boxes",
    "correct",
    "ranked-correct",
    "entropy",
    "margin",
    "least-confident",
    "toa",
    "random-questions",
    "hard-switch",
    "soft-switch",
]
Goal = Literal["detector", "dataset"]
ProfileName = Literal["hq", "mq", "imagenet", "fast"]
ClickRule = Literal["scored", "nearest"]
NopForm = Literal["model", "aspect", "off"]
NetworkUse = Literal["auto", "off"]

MIN_ROUND_MINUTES, MAX_ROUND_MINUTES = 0.1, 600


def _number(default: float | None, low: float, high: float, kind: str = "a number") -> Any:
    automatic = "auto, or " if default is None else ""
    return Field(default, ge=low, le=high, description=f"{automatic}{kind} from {low} to {high}")


def _one_of(default: str, choices: object) -> Any:
    return Field(default, description="one of " + ", ".join(get_args(choices)))


class Settings(BaseModel):
    """One project's settings; see docs/settings.md. Error messages quote a field's description."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    policy: PolicyName = _one_of("auto", PolicyName)
    goal: Goal = _one_of("detector", Goal)
    budget_hours: float = _number(0, 0, 100_000)
    target_map: float = _number(0, 0, 100)
    gamma: float = _number(0.1, 0, 1)
    delta: float = _number(0.15, 0, 1)
    hard_switch: bool = Field(default=False, description="true or false")
    gain_minutes: float = _number(30, 0.1, 6000)
    round_minutes: float | None = _number(None, MIN_ROUND_MINUTES, MAX_ROUND_MINUTES)
    teach_objects: int = _number(12, 1, 100_000, "a whole number")
    profile: ProfileName = _one_of("fast", ProfileName)
    measure_costs: bool = Field(default=True, description="true or false")
    grid: bool = Field(default=True, description="true or false")
    second_look: bool = Field(default=True, description="true or false")
    click_rule: ClickRule = _one_of("scored", ClickRule)
    proposer: NetworkUse = _one_of("auto", NetworkUse)
    segmenter: NetworkUse = _one_of("auto", NetworkUse)
    known_classes: NetworkUse = _one_of("auto", NetworkUse)
    mirror: bool = Field(default=True, description="true or false")
    seed: int = _number(0, 0, 1_000_000, "a whole number")

    cem_neighbours: int = _number(4, 1, 50, "a whole number")
    cem_bal_weight: float = _number(1, 0, 10)
    cem_rep_weight: float = _number(0.2, 0, 10)
    cem_hard_weight: float = _number(1, 0, 10)
    cem_image_mu: float = _number(1, 0, 1000)
    cem_image_var: float = _number(0.2, 0.001, 1000)
    cem_class_var: float = _number(1, 0.001, 1000)
    cem_rep_mu: float = _number(1.5, 0, 10)
    cem_rep_var: float = _number(0.5, 0.001, 1000)
    cem_hard_mu: float = _number(2, 0, 10)
    cem_hard_var: float = _number(0.2, 0.001, 1000)

    nop: NopForm = _one_of("model", NopForm)
    nop_tau: float = _number(0.3, 0.01, 1)
    nop_epsilon: float | None = _number(None, 0, 1)
    nop_aspect_min: float = _number(0.2, 0.01, 100)
    nop_aspect_max: float = _number(0.8, 0.01, 100)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, bool) and field.annotation is not bool:
            raise ValueError("not a number")
        if not isinstance(value, str | None):
            return value
        word = "auto" if value is None else value.strip().lower()
        is_automatic = field.default is None or info.field_name == "teach_objects"
        return field.default if word == "auto" and is_automatic else word

    @model_validator(mode="after")
    def _aspects_in_order(self) -> Self:
        if self.nop_aspect_min > self.nop_aspect_max:
            raise ValueError("nop_aspect_min must not exceed nop_aspect_max")
        return self

    @property
    def strategy(self) -> str:
        """The settings that decide which tasks are wanted at all."""
        return f"{self.policy} {self.goal}"

    @property
    def may_predraw(self) -> bool:
        """Whether the policy is one that pre-draws boxes, and so can start warm."""
        return self.policy in ("auto", "correct", "ranked-correct")

    @property
    def uses_known_classes(self) -> bool:
        """Whether the first tasks pre-draw the classes that the proposer knows by name."""
        return self.may_predraw and "off" not in (self.known_classes, self.proposer)

    def changed(self, changes: Mapping[str, Any]) -> Settings:
        """A copy with every change. An AskboxError names each bad one and its range."""
        changes = {setting_name(name): value for name, value in changes.items()}
        try:
            return Settings.model_validate({**self.model_dump(exclude_unset=True), **changes})
        except ValidationError as error:
            raise AskboxError("; ".join(_explain(dict(each)) for each in error.errors())) from None


def as_text(value: object) -> str:
    """A setting's value, as one would type it."""
    return "auto" if value is None else str(value).lower().removesuffix(".0")


def setting_name(typed: str) -> str:
    return typed.strip().lower().replace("-", "_")


def _explain(error: dict[str, Any]) -> str:
    if not error["loc"]:
        return str(error["ctx"]["error"])
    name = error["loc"][0]
    if name in Settings.model_fields:
        return f"{name} must be {Settings.model_fields[name].description}, not {error['input']!r}"
    similar = difflib.get_close_matches(name, Settings.model_fields, n=1)
    return f"there is no setting {name!r}" + (f" (did you mean {similar[0]}?)" if similar else "")
