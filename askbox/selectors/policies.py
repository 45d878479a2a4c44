"""The named policies: which kinds of task each asks for, and in which order."""

from dataclasses import dataclass
from typing import Literal

from askbox.settings import PolicyName


@dataclass(frozen=True)
class Policy:
    ranking: str = "random"  # of whole images: "random", "cem", or an uncertainty sampler
    clicks: Literal["never", "always", "where they pay"] = "never"
    predraw: bool = False
    questions: Literal["cem", "random"] = "cem"
    question_share: float = 0.0  # of a round's time
    running_quota: bool = False  # balance classes over the whole project, not just one stage
    hard_switch: bool = False
    soft_switch: bool = False


POLICIES: dict[PolicyName, Policy] = {
    "auto": Policy(
        "cem",
        clicks="where they pay",
        predraw=True,
        question_share=0.15,
        running_quota=True,
        hard_switch=True,
        soft_switch=True,
    ),
    "boxes": Policy(),
    "correct": Policy(predraw=True),
    "entropy": Policy("entropy"),
    "margin": Policy("margin"),
    "least-confident": Policy("least-confident"),
    "toa": Policy(question_share=1),
    "random-questions": Policy(questions="random", question_share=1),
    "hard-switch": Policy("entropy", clicks="always", hard_switch=True),
    "soft-switch": Policy("entropy", clicks="always", soft_switch=True),
}
