"""The named policies: which kinds of task each asks for, and in which order."""

from dataclasses import dataclass
from typing import Literal

from askbox.settings import PolicyName


@dataclass(frozen=True)
class Policy:
    ranking: str = "random"  # of whole images: "random", "cem", or an uncertainty sampler
    clicks: Literal["never", "always", "where they pay"] = "never"
    predraw: bool = False
    questions: Literal["none", "cem", "random"] = "none"
    only_questions: bool = False  # otherwise, questions are asked where they pay
    running_quota: bool = False  # balance classes over the whole project, not just one stage
    hard_switch: bool = False
    soft_switch: bool = False
    careful: bool = False  # takes second looks, and does not let noise fire the hard switch


POLICIES: dict[PolicyName, Policy] = {
    "auto": Policy(
        "cem",
        clicks="where they pay",
        predraw=True,
        questions="cem",
        running_quota=True,
        hard_switch=True,
        soft_switch=True,
        careful=True,
    ),
    "boxes": Policy(),
    "correct": Policy(predraw=True),
    "entropy": Policy("entropy"),
    "margin": Policy("margin"),
    "least-confident": Policy("least-confident"),
    "toa": Policy(questions="cem", only_questions=True),
    "random-questions": Policy(questions="random", only_questions=True),
    "hard-switch": Policy("entropy", clicks="always", hard_switch=True),
    "soft-switch": Policy("entropy", clicks="always", soft_switch=True),
}
