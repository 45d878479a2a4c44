"""The parts of a project's labeling config that questions refer to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interface:
    image: str  # the Image tag's name
    image_key: str  # in a task's data
    box_control: str
    label_control: str  # the same, unless Rectangle and Labels are separate tags
    labels: tuple[dict[str, str], ...]  # each Label's attributes
    generation: int = 0  # of a work project's classes; see reload_guard.py

    @property
    def classes(self) -> list[str]:
        """As results spell them: an alias stands in for its label."""
        return [label.get("alias") or label["value"] for label in self.labels]

    @property
    def titles(self) -> list[str]:
        """As annotators see them."""
        return [label["value"] for label in self.labels]
