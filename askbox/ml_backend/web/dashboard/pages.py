"""The dashboard's routes."""

import hmac
import secrets
from typing import get_args

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from askbox.core.answers import Kind
from askbox.core.errors import AskboxError
from askbox.core.settings import Settings, as_text
from askbox.evaluation.stopping import NOISE
from askbox.label_config.state import State
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.settings import change_settings
from askbox.ml_backend.service.status import status_of
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.ml_backend.studio.client import StudioError
from askbox.ml_backend.web.dashboard import figures

EDITABLE = {
    "goal": "Goal",
    "budget_hours": "Budget in hours (0: none)",
    "target_map": "Target mAP (0: none)",
    "gamma": "Gamma, for the hard switch",
    "hard_switch": "Hard switch has fired",
    "delta": "Delta, for the soft switch",
    "policy": "Policy",
    "profile": "Starting prices",
    "round_minutes": "Minutes in a round",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'"
)


def dashboard(supervisor: Supervisor) -> Blueprint:
    pages = Blueprint(
        "dashboard", __name__, "static", template_folder="templates", url_prefix="/dashboard"
    )
    token = secrets.token_urlsafe()  # another site can send our form, but cannot read this

    def watched(project_id: int) -> Project:
        if (reconciler := supervisor.reconciler_of(project_id)) is None:
            abort(404, f"Project {project_id} is not connected. Run `askbox connect {project_id}`.")
        return reconciler.project

    @pages.after_request
    def confine(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = POLICY
        return response

    @pages.get("/")
    def index() -> ResponseReturnValue:
        titles = {
            n: reconciler.project.fields["title"]
            for n, reconciler in list(supervisor.reconcilers.items())
        }
        return render_template("index.html", titles=titles)

    @pages.get("/<int:project_id>")
    def show(project_id: int) -> ResponseReturnValue:
        return _page(watched(project_id), token)

    @pages.post("/<int:project_id>")
    def edit(project_id: int) -> ResponseReturnValue:
        project, form = watched(project_id), request.form
        if not hmac.compare_digest(form.get("token", "").encode(), token.encode()):
            abort(403, "This form is out of date. Go back, reload the page and save again.")
        # Only what was edited, so that a page left open does not undo later changes.
        typed = {n: form[n] for n in EDITABLE if n in form and form[n] != form.get(f"was_{n}")}
        try:
            change_settings(project, typed)
        except AskboxError as error:
            return _page(project, token, typed, f"Nothing was saved: {error}"), 400
        return redirect(url_for(".show", project_id=project_id, saved=1, _anchor="settings"), 303)

    return pages


def _page(
    project: Project, token: str, typed: dict[str, str] | None = None, refusal: str | None = None
) -> str:
    loop_state, summary = project.loop_state(), project.ledger.summary()
    choices = {name: _choices(name) for name in EDITABLE}
    return render_template(
        "project.html",
        status=status_of(project),
        summary=summary,
        noise=NOISE,
        kinds=dict(zip(Kind, ("Boxes", "Clicks", "Yes/no", "Class"), strict=True)),
        chart=figures.chart(project.ledger.rounds(), loop_state.settings.target_map),
        classes=figures.class_rows(loop_state, project.interface.titles, summary.ap50),
        annotators=figures.annotator_rows(loop_state, project.tasks.submissions, _names(project)),
        saving=figures.saving(loop_state),
        timed=sum(answer.seconds is not None for answer in loop_state.answers),
        values={name: as_text(value) for name, value in loop_state.settings},
        source_of=(project.state or State()).source_of,
        editable=EDITABLE,
        choices=choices,
        typed=typed or {},
        refusal=refusal,
        token=token,
    )


def _choices(name: str) -> list[str]:
    annotation = Settings.model_fields[name].annotation
    words = [each for each in get_args(annotation) if isinstance(each, str)]
    return ["false", "true"] if annotation is bool else words


def _names(project: Project) -> dict[int, str]:
    try:
        return {user["id"]: user["email"] for user in project.studio.call("GET", "users/")}
    except StudioError:  # the page matters most while Label Studio is down
        return {}
