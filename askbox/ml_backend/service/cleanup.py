"""Removing old models, predictions and moot questions.

Label Studio does not say which tasks are open, and deleting an open task's prediction makes its
Submit fail. So nothing goes before it has been out of service for a long time, or under a draft.
"""

import shutil
import time
from collections.abc import Sequence

from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import Queue, published_versions
from askbox.ml_backend.studio.client import task_filter

KEPT_MODELS = 10


def clean_up(project: Project) -> None:
    kept = {project.model_folder(each.number) for each in project.ledger.rounds()[-KEPT_MODELS:]}
    for folder in set(project.model_folder(0).parent.glob("round-*")) - kept if kept else ():
        shutil.rmtree(folder)

    noted, queue = project.ledger.note("replaced", {}), Queue.of(project)
    names = set(map(str, published_versions(project))) - {project.fields["model_version"]}
    replaced = {name: noted.get(name, time.time()) for name in names}
    project.ledger.set_note("replaced", replaced)
    cutoff = time.time() - 3600 * project.environment.askbox_keep_hours
    old = {name for name, since in replaced.items() if since < cutoff}
    moot = {task for task, since in queue.retired.items() if since < cutoff}
    moot &= project.work.pending.keys() if queue.remaining(project) else set()
    if not old and not moot:
        return
    has_draft = task_filter("draft_exists", "equal", "Boolean", True)
    for page in project.studio.tasks(
        project.id, "id,annotations,predictions,model_version", has_draft
    ):
        moot -= {task["id"] for task in page}
        old -= {each["model_version"] for task in page for each in task["predictions"]}
    for name in old:
        path = f"projects/{project.id}/model-versions/"
        project.studio.call("DELETE", path, {"model_version": name})
    delete_unanswered(project, sorted(moot))


def delete_unanswered(project: Project, tasks: Sequence[int]) -> None:
    """The server applies the filter, so an answer that arrives just now survives."""
    unanswered = task_filter("total_annotations", "equal", "Number", 0)
    selection = {
        "selectedItems": {"all": False, "included": tasks},
        "filters": {"conjunction": "and", "items": [unanswered]},
    }
    if tasks:
        project.studio.call("POST", "dm/actions/", selection, id="delete_tasks", project=project.id)
