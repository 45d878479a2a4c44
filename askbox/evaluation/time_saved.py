"""The time that the model's boxes have saved, against drawing the same boxes by hand.

Both sides use the same prices, so the figure holds only what the model changed. docs/accuracy.md
gives the method.
"""

from dataclasses import dataclass

from askbox.core.answers import Kind
from askbox.core.boxes import distinct
from askbox.core.costs import Costs
from askbox.core.labels import ProjectLabels
from askbox.questions.pricing import price


@dataclass(frozen=True)
class TimeSaved:
    boxes: int  # of the model, which a person accepted or confirmed and nobody had to draw
    drawing_hours: float  # what drawing those would have taken
    checking_hours: float  # what the model's boxes took instead, the wrong ones included
    unchecked_clicks: int  # these earn nothing, since nobody has seen the boxes made from them

    @property
    def hours(self) -> float:
        """Negative while checking has cost more than it saved."""
        return self.drawing_hours - self.checking_hours


def time_saved(project: ProjectLabels, costs: Costs) -> TimeSaved:
    """Each object counts once, however many answers it took."""
    answers = [answer for answer in project.answers if not answer.is_imported]
    offered = {answer.image for answer in answers if answer.predrawn or answer.kind.is_question}
    kept = {}
    for image in offered:
        labels = project.labels[image]
        kept[image] = len(labels.confirmed if labels.drawn else distinct(labels.confirmed))

    checking, boxed = 0.0, set[int]()
    for answer in answers:
        if answer.kind is Kind.BOXES:
            checking += answer.predrawn * costs.check
            # By hand, an image is looked over once.
            checking += costs.scan if answer.predrawn and answer.image in boxed else 0
            boxed.add(answer.image)
        elif answer.kind.is_question or kept.get(answer.image):
            checking += price(answer, costs)

    clicked = [each for each in project.labels.values() if each.clicks and each.drawn is None]
    unchecked = (len(each.clicks or ()) - len(distinct(each.confirmed)) for each in clicked)
    boxes = sum(kept.values())
    return TimeSaved(
        boxes, boxes * costs.draw / 3600, checking / 3600, sum(max(n, 0) for n in unchecked)
    )
