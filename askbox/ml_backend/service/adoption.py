"""Connecting a project to askbox, and giving it back."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import httpx

from askbox.core.answers import Ask, Kind, Purpose
from askbox.core.errors import AskboxError
from askbox.label_config.instructions import with_examples, without_examples
from askbox.label_config.own_tasks import task_data
from askbox.label_config.state import State
from askbox.label_config.templates import wrap
from askbox.ml_backend.service.cleanup import delete_unanswered
from askbox.ml_backend.service.ownership import our_name
from askbox.ml_backend.service.project import BACKEND_TITLE, Project
from askbox.ml_backend.service.publish import QUEUE_FIELDS, repair
from askbox.ml_backend.service.queue import Version
from askbox.ml_backend.service.registration import (
    BackendRefused,
    local_backend_url,
    register,
    unregister,
    webhook_works,
)
from askbox.ml_backend.studio.client import StudioError, task_filter
from askbox.questions.clicks import CLICK_IMAGE
from askbox.questions.page import QUESTION_IMAGE
from askbox.questions.results import Json
from askbox.selectors.state import LoopState

BOXED_TAB = "Boxed images"


@dataclass(frozen=True)
class Change:
    summary: str
    apply: Callable[[], object]
    details: str = ""


def connect(project: Project, backend_url: str | None) -> list[str]:
    """Returns what was done."""
    done = []
    with project.in_charge():
        for change in connection_changes(project, backend_url):
            try:
                change.apply()
                done.append(change.summary)
            except BackendRefused as error:
                project.log.warning(
                    "%s askbox will poll instead; use `askbox settings` and `askbox train`.", error
                )
    return done


def connection_changes(project: Project, backend_url: str | None) -> list[Change]:
    """What connecting would do, in order. Nothing, for a project that is connected."""
    fields, studio = project.fields, project.studio
    state = project.state or State()
    if not project.is_connected:
        before = {
            name: fields[name] for name in (*QUEUE_FIELDS, "model_version", "show_instruction")
        }
        state = state.model_copy(update={"connected": True, "before": before, "owner": our_name()})
    changes = []

    config = wrap(fields["label_config"], state)
    if config != fields["label_config"]:
        diff = difflib.unified_diff(
            fields["label_config"].splitlines(),
            config.splitlines(),
            "now",
            "connected",
            lineterm="",
        )
        changes.append(
            Change(
                "Add the click and question templates to the labeling config",
                partial(project.change_state, lambda _: state),
                "\n".join(diff),
            )
        )

    if not project.is_connected:
        own = without_examples(fields["expert_instruction"])
        shown = fields["show_instruction"] or not own.strip()
        update = partial(
            project.update, expert_instruction=with_examples(own), show_instruction=shown
        )
        changes.append(Change("Add examples of fitting boxes to the instructions", update))

    def first_queue() -> None:
        project.update(**QUEUE_FIELDS)
        project.sync()
        repair(project)

    unranked = fields["task_number"] > fields["finished_task_number"] and not Version.parse(
        fields["model_version"]
    )
    if (
        not project.is_connected
        or unranked
        or any(fields[name] != value for name, value in QUEUE_FIELDS.items())
    ):
        changes.append(
            Change(
                "Serve tasks in askbox's order (uncertainty sampling, our predictions)", first_queue
            )
        )

    views = studio.call("GET", "dm/views/", project=project.id)
    if not project.is_connected and not any(
        view["data"].get("title") == BOXED_TAB for view in views
    ):
        changes.append(
            Change(
                f'Add the Data Manager tab "{BOXED_TAB}"',
                partial(_add_tab, project, first=not views),
            )
        )

    if backend_url := backend_url or local_backend_url(project):
        backend = project.our_backend()
        # An error there is what a changed password looks like.
        works = backend and backend["state"] != "ER" and backend["is_interactive"]
        if not (
            backend
            and works
            and backend["url"] == backend_url
            and webhook_works(project, backend_url)
        ):
            summary = (
                f'Register {backend_url} as the ML backend "{BACKEND_TITLE}", with its webhook'
            )
            changes.append(Change(summary, partial(register, project, backend_url)))
    return changes


def disconnect(project: Project) -> tuple[int, int]:
    """Returns the numbers of questions removed and of box tasks added. Safe to repeat."""
    with project.in_charge():
        if project.state is None:
            raise AskboxError(f"Project {project.id} was never connected.")
        return _disconnect(project, project.state)


def _disconnect(project: Project, state: State) -> tuple[int, int]:
    project.sync()
    questions = {
        task: each
        for task, each in project.work.open_tasks.items()
        if each.ask.kind.is_question or each.ask.purpose is Purpose.AUDIT
    }
    unanswered = [task for task, each in questions.items() if not each.answers]
    delete_unanswered(project, unanswered)
    for task, each in questions.items():
        if each.answers:  # or a second annotator would get it as a box task
            project.studio.call(
                "PATCH", f"tasks/{task}/", {"overlap": each.answers, "is_labeled": True}
            )

    project.sync()
    only_clicked = needing_boxes(project.loop_state())
    if only_clicked:
        tasks = [
            {
                "data": task_data(
                    Ask(Kind.BOXES, i), project.work.data, project.picture, project.interface
                )
            }
            for i in only_clicked
        ]
        project.studio.call("POST", f"projects/{project.id}/import", tasks)

    unregister(project)
    if state.connected:
        config = wrap(project.fields["label_config"], state.model_copy(update={"connected": False}))
        own = without_examples(project.fields["expert_instruction"])
        project.update(
            **{**state.before, "model_version": ""}, label_config=config, expert_instruction=own
        )
        _restore_version(project, state.before.get("model_version"))
    project.ledger.set_note("queue", {})
    return len(unanswered), len(only_clicked)


def needing_boxes(loop_state: LoopState) -> list[int]:
    """Images that were only clicked and have not come back for boxes."""
    return [
        i for i, each in loop_state.labels.items() if each.clicks and i not in loop_state.sent_back
    ]


def _restore_version(project: Project, version: str | None) -> None:
    try:
        if version:
            project.update(model_version=version)
    except StudioError as error:
        if error.status != httpx.codes.BAD_REQUEST:  # which says that the version is gone
            raise


def _add_tab(project: Project, first: bool) -> None:
    """Label Studio's own exports are right for these tasks, which hold only drawn boxes."""
    items = [
        task_filter("total_annotations", "greater", "Number", 0),
        *(
            task_filter("annotations_results", "not_contains", "String", name)
            for name in (CLICK_IMAGE, QUESTION_IMAGE)
        ),
    ]
    tabs: list[Json] = [{"title": "All tasks"}] * first  # the first tab is the one that opens
    tabs.append({"title": BOXED_TAB, "filters": {"conjunction": "and", "items": items}})
    for tab in tabs:
        project.studio.call(
            "POST",
            "dm/views/",
            {"project": project.id, "data": {"type": "list", "target": "tasks", **tab}},
        )
