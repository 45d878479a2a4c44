"""The figures of a round that the status and the dashboard show."""

from pydantic import BaseModel


class RoundSummary(BaseModel, frozen=True):
    reason: str | None = None  # for the kind of task
    ap50: dict[str, float] = {}  # by class key, as the validation mAP is estimated
    gain_ratio: float | None = None  # what gamma is compared with
    click_confidences: list[float] = []  # by image; what delta is compared with
    finetuned_weight: float = 0  # the fine-tuned detector's share in the model
    hours_left: float | None = None  # under the dataset goal
    predraw_from: float | None = None  # the raw score from which box tasks show detections
