"""The seconds that each action takes a person. docs/method.md gives the profiles' sources."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """Seconds per action."""

    draw: float
    check: float = 1.6  # a pre-drawn box
    yes_no: float = 1.6  # a question, or one tile of a grid
    pick: float = 2.4
    click: float = 3.0
    scan: float = 2.6


PROFILES = {
    "hq": Costs(draw=42),
    "mq": Costs(draw=26, scan=0),
    "imagenet": Costs(draw=34.5),
    "fast": Costs(draw=7),
}
