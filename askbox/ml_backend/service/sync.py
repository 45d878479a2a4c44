"""Keeping the ledger's copy of a project's tasks current, by reading only what changed."""

import time
from datetime import datetime, timedelta

from askbox.label_config.marker import KEY, SHARED_FORMAT, read_marker, read_notes
from askbox.ml_backend.service.ledger import Ledger
from askbox.ml_backend.studio.client import Studio, task_filter
from askbox.questions.results import Json

OVERLAP = timedelta(seconds=10)  # a change is stamped before it becomes visible
LISTED_AT_ONCE = 500  # ids
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S.%fZ"  # the only one that the filter accepts
REREAD_SECONDS, REREAD_SHARE = 600, 0.05  # the least pause, and the most of the time
ANNOTATION_FIELDS = (
    *("id", "result", "was_cancelled", "ground_truth", "lead_time", "completed_by"),
    *("created_at", "updated_at", "import_id"),
)
FIELDS = ",".join(["data", "meta", "overlap", "annotations", *ANNOTATION_FIELDS])  # of both levels


def sync(studio: Studio, project_id: int, ledger: Ledger, thorough: bool = False) -> None:
    """Now and then, or if `thorough`, it reads every annotation again.

    Label Studio's bulk changes of labels move no time stamp, so nothing else would show them.
    """

    def read(*filters: Json) -> None:
        for page in studio.tasks(project_id, FIELDS, *filters):
            ledger.update_tasks(project_id, map(_essentials, page))

    response = studio.send("GET", "tasks/", project=project_id, include="id", page_size=1)
    started, began = studio.time_of(response), time.time()
    since, reread_at = ledger.note(f"synced {project_id}", [None, 0])
    read(*([task_filter("updated_at", "greater", "Datetime", since)] if since else []))
    if thorough or began >= reread_at:
        if since:
            read(task_filter("total_annotations", "greater", "Number", 0))
        reread_at = time.time() + max(REREAD_SECONDS, (time.time() - began) / REREAD_SHARE)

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
        ledger.update_tasks(project_id, deleted=set(copied) - present)
        if missed := present - set(copied):  # a long import can outlast the overlap
            read(task_filter("id", "greater_or_equal", "Number", min(missed)), bounds[1])

    if len(copied := sorted(ledger.task_ids(project_id))) != response.json()["total"]:
        last = max(copied, default=0)
        reconcile(copied, 0, last)
        read(task_filter("id", "greater", "Number", last))
    ledger.set_note(f"synced {project_id}", [(started - OVERLAP).strftime(TIME_FORMAT), reread_at])


def forget_progress(ledger: Ledger, project_id: int) -> None:
    """Makes the next sync read every task."""
    ledger.set_note(f"synced {project_id}", [None, 0])


def synced_until(ledger: Ledger, project_id: int, less: timedelta) -> str:
    """A time so long before the last sync, by Label Studio's clock."""
    since, _ = ledger.note(f"synced {project_id}")
    return (datetime.strptime(since, TIME_FORMAT) - less).strftime(TIME_FORMAT)


def _essentials(task: Json) -> Json:
    """The task without what askbox never reads again, such as a question's picture."""
    marker = read_marker(task["data"])
    is_bare = marker and (marker.kind.is_question or marker.format != SHARED_FORMAT)
    notes = read_notes(task).model_copy(update={"classes": None}) if marker else None
    return {
        "id": task["id"],
        "data": {KEY: task["data"][KEY]} if is_bare else task["data"],
        **({"meta": notes.stored(), "overlap": task["overlap"]} if notes else {}),
        **({"created_at": task["created_at"]} if marker else {}),
        "annotations": [
            {key: each.get(key) for key in ANNOTATION_FIELDS} for each in task["annotations"]
        ],
    }
