"""The rules that choose between box tasks and click tasks."""

from collections.abc import Callable
from dataclasses import dataclass

from askbox.core.answers import Kind
from askbox.selectors.allocation import TaskAllocation


@dataclass(frozen=True)
class Always:
    always: Kind
    explanation: str = "The {policy} policy asks for {kind}."

    def kind(self, allocation: TaskAllocation) -> Kind:
        return self.always

    def reason(self, allocation: TaskAllocation) -> str:
        return self.explanation.format(policy=allocation.settings.policy, kind=self.always)


class MostGain:
    """The kind that teaches the model more per second."""

    def kind(self, allocation: TaskAllocation) -> Kind:
        return max(Kind.BOXES, Kind.CLICKS, key=allocation.gain_per_second)

    def reason(self, allocation: TaskAllocation) -> str:
        reason = _comparison(allocation, "teach more per second", allocation.image_seconds)
        left_out = len(allocation.predrawing.left_out) if allocation.predrawing else 0
        if left_out and allocation.image_kind is Kind.BOXES:
            classes = len(allocation.counts.examples)
            which = f"{left_out} of the {classes} classes" if left_out < classes else "any class"
            reason += f" Boxes are not pre-drawn for {which}, since drawn ones teach tighter edges."
        return reason


class SoonestFinished:
    """The kind that takes an image to a complete, checked state sooner."""

    def kind(self, allocation: TaskAllocation) -> Kind:
        return min(Kind.BOXES, Kind.CLICKS, key=allocation.finishing_seconds)

    def reason(self, allocation: TaskAllocation) -> str:
        return _comparison(allocation, "finish an image sooner", allocation.finishing_seconds)


def _comparison(allocation: TaskAllocation, merit: str, seconds: Callable[[Kind], float]) -> str:
    if not allocation.stats.click_iou:
        return "Boxes, until there are enough of them to test the boxes made from clicks."
    return (
        f"{allocation.image_kind.capitalize()}, because they {merit}. "
        f"An image takes {seconds(Kind.CLICKS):.0f} s by clicks and "
        f"{seconds(Kind.BOXES):.0f} s by boxes, and boxes made from clicks overlap drawn ones "
        f"by a mean IoU of {allocation.stats.click_iou:.2f}."
    )
