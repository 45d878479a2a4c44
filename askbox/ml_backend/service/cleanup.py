"""Removing old models, predictions and closed tasks.

Label Studio does not say which tasks are open, and deleting an open task's prediction makes its
Submit fail. So nothing goes before it has been out of service for a long time, or under a draft.
"""

import shutil
import time
from collections.abc import Sequence

from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.queue import published_versions
from askbox.ml_backend.studio.client import task_filter
from askbox.questions.results import Json

KEPT_MODELS = 10


def clean_up(project: Project) -> None:
    kept = {project.model_folder(each.number) for each in project.ledger.rounds()[-KEPT_MODELS:]}
    for folder in set(project.model_folder(0).parent.glob("round-*")) - kept if kept else ():
        shutil.rmtree(folder)

    studio, work = project.studio, project.work
    names = set(map(str, published_versions(studio, work["id"]))) - {work["model_version"]}
    closed = {
        str(i) for i, task in project.tasks.work.items() if task.is_closed and not task.is_touched
    }
    old = _long_unused(project, "replaced", names)
    moot = set(map(int, _long_unused(project, "closed", closed)))
    if not old and not moot:
        return
    for task in drafted(project):
        moot.discard(task["id"])
        old -= {each["model_version"] for each in task["predictions"]}
    for name in old:
        studio.call("DELETE", f"projects/{work['id']}/model-versions/", {"model_version": name})
    delete_unanswered(project, sorted(moot))


def drafted(project: Project) -> list[Json]:
    """The work tasks on which someone has a draft, with their predictions' versions."""
    if project.work_fields is None:
        return []
    has_draft = task_filter("draft_exists", "equal", "Boolean", True)
    fields = "id,annotations,predictions,model_version"
    pages = project.studio.tasks(project.work_fields["id"], fields, has_draft)
    return [task for page in pages for task in page]


def delete_unanswered(project: Project, tasks: Sequence[int]) -> None:
    """Deletes work tasks. The server checks each one, so an answer that arrives now survives."""
    unanswered = task_filter("total_annotations", "equal", "Number", 0)
    selection = {
        "selectedItems": {"all": False, "included": tasks},
        "filters": {"conjunction": "and", "items": [unanswered]},
    }
    if tasks and project.work_fields:
        number = project.work_fields["id"]
        project.studio.call("POST", "dm/actions/", selection, id="delete_tasks", project=number)


def _long_unused(project: Project, note: str, unused: set[str]) -> set[str]:
    """Notes since when each name has been unused, and returns those past ASKBOX_KEEP_HOURS."""
    noted = project.ledger.note(note, {})
    since = {name: noted.get(name, time.time()) for name in unused}
    project.ledger.set_note(note, since)
    cutoff = time.time() - 3600 * project.environment.askbox_keep_hours
    return {name for name in unused if since[name] < cutoff}
