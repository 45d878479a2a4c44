"""Keeping the ledger's copy of a project's tasks current, by reading only what changed."""

from datetime import timedelta
from email.utils import parsedate_to_datetime

from askbox.label_config.own_tasks import KEY, read_marker
from askbox.ml_backend.service.ledger import Ledger
from askbox.ml_backend.studio.client import Studio, task_filter
from askbox.questions.results import Json

OVERLAP = timedelta(seconds=10)  # a change is stamped before it becomes visible
LISTED_AT_ONCE = 500  # ids
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S.%fZ"  # the only one that the filter accepts
ANNOTATION_FIELDS = (
    "id",
    "result",
    "was_cancelled",
    "ground_truth",
    "updated_at",
    "lead_time",
    "completed_by",
)
FIELDS = ",".join(["data", "annotations", *ANNOTATION_FIELDS])  # one list trims both levels


def sync(studio: Studio, project_id: int, ledger: Ledger) -> None:
    def read(*filters: Json) -> None:
        for page in studio.tasks(project_id, FIELDS, *filters):
            ledger.update_tasks(map(_essentials, page))

    response = studio.send("GET", "tasks/", project=project_id, include="id", page_size=1)
    started = parsedate_to_datetime(response.headers["date"])  # by the server's clock
    since = ledger.note("synced_until") if ledger.note("synced_fields") == FIELDS else None
    read(*([task_filter("updated_at", "greater", "Datetime", since)] if since else []))

    def reconcile(copied: list[int], above: int, up_to: int) -> None:
        """No filter shows deleted tasks, so counts narrow down where they were."""
        bounds = (
            task_filter("id", "greater", "Number", above),
            task_filter("id", "less_or_equal", "Number", up_to),
        )
        if studio.count_tasks(project_id, *bounds) == len(copied):
            return
        if len(copied) > LISTED_AT_ONCE:
            half = len(copied) // 2
            reconcile(copied[:half], above, copied[half - 1])
            reconcile(copied[half:], copied[half - 1], up_to)
            return
        pages = studio.tasks(project_id, "id", *bounds, page_size=1000)
        present = {task["id"] for page in pages for task in page}
        ledger.update_tasks(deleted=set(copied) - present)
        if missed := present - set(copied):  # a long import can outlast the overlap
            read(task_filter("id", "greater_or_equal", "Number", min(missed)), bounds[1])

    if len(copied := sorted(ledger.task_ids())) != response.json()["total"]:
        last = max(copied, default=0)
        reconcile(copied, 0, last)
        read(task_filter("id", "greater", "Number", last))
    ledger.set_note("synced_until", (started - OVERLAP).strftime(TIME_FORMAT))
    ledger.set_note("synced_fields", FIELDS)


def _essentials(task: Json) -> Json:
    """Without a question's picture, which is most of its size."""
    return {
        "id": task["id"],
        "data": {KEY: task["data"][KEY]} if read_marker(task["data"]) else task["data"],
        "annotations": [
            {key: each[key] for key in ANNOTATION_FIELDS} for each in task["annotations"]
        ],
    }
