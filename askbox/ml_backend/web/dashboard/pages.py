"""The dashboard's routes. They show what the rounds have stored, and run no model."""

import hmac
import secrets
from typing import get_args

from flask import (
    Blueprint,
    Response,
    abort,
    redirect,
    render_template,
    request,
    send_from_directory,
    url_for,
)
from flask.typing import ResponseReturnValue
from pydantic import ValidationError

from askbox.core.errors import AskboxError
from askbox.core.settings import Settings, as_text
from askbox.label_config.state import State
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.searches import Sighting, request_search, stop_search
from askbox.ml_backend.service.settings import change_settings
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.ml_backend.service.thumbnails import thumbnail_folder
from askbox.ml_backend.web.dashboard import views
from askbox.ml_backend.web.dashboard.classes import class_rows
from askbox.ml_backend.web.dashboard.counts import read_counts
from askbox.ml_backend.web.dashboard.errors import PREFIX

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
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",  # no other site may show our pictures
    "X-Content-Type-Options": "nosniff",
}
PICTURE_CACHE = "private, max-age=86400, immutable"  # a picture's name changes with its content


def dashboard(supervisor: Supervisor) -> Blueprint:
    pages = Blueprint(
        "dashboard", __name__, "static", template_folder="templates", url_prefix=PREFIX
    )
    token = secrets.token_urlsafe()  # another site can send our form, but cannot read this

    def watched(project_id: int) -> Project:
        if (reconciler := supervisor.reconciler_of(project_id)) is None:
            abort(404, f"Project {project_id} is not connected. Run `askbox connect {project_id}`.")
        return reconciler.project

    def context_of(project: Project) -> views.Context:
        common = views.common(
            project, lambda path: url_for(".picture", project_id=project.id, name=path.name)
        )
        return {**common, "live": True, "token": token}

    @pages.before_request
    def check_token() -> None:
        given = request.form.get("token", "")
        if request.method == "POST" and not hmac.compare_digest(given.encode(), token.encode()):
            abort(403, "This form is out of date. Go back, reload the page and try again.")

    @pages.after_request
    def confine(response: Response) -> Response:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @pages.get("/")
    def index() -> ResponseReturnValue:
        titles = {
            n: reconciler.project.fields["title"]
            for n, reconciler in list(supervisor.reconcilers.items())
        }
        return render_template("index.html", titles=titles, live=True)

    @pages.get("/<int:project_id>")
    def show(project_id: int) -> ResponseReturnValue:
        project = watched(project_id)
        return _overview(project, context_of(project))

    @pages.post("/<int:project_id>")
    def edit(project_id: int) -> ResponseReturnValue:
        project, form = watched(project_id), request.form
        # Only what was edited, so that a page left open does not undo later changes.
        typed = {n: form[n] for n in EDITABLE if n in form and form[n] != form.get(f"was_{n}")}
        try:
            change_settings(project, typed)
        except AskboxError as error:
            refusal = f"Nothing was saved: {error}"
            return _overview(project, context_of(project), typed, refusal), 400
        return redirect(url_for(".show", project_id=project_id, saved=1, _anchor="settings"), 303)

    @pages.get("/<int:project_id>/mistakes")
    def mistakes(project_id: int) -> ResponseReturnValue:
        """With the class keys `truth` and `found`, one cell of the matrix; empty means nothing."""
        context = context_of(watched(project_id))
        keys, cell = context["diagnosis"].classes, None
        if any(named := [request.args.get(side, "") for side in ("truth", "found")]):
            if unknown := set(named) - {"", *keys}:
                abort(404, f"The latest model has no class {min(unknown)!r}.")
            cell = tuple(keys.index(key) if key else None for key in named)
        return render_template("mistakes.html", cell=cell, **context)

    @pages.get("/<int:project_id>/class")
    def one_class(project_id: int) -> ResponseReturnValue:
        project, key = watched(project_id), request.args.get("key", "")
        context = context_of(project)
        diagnosis = context["diagnosis"]
        rows = [r for r in class_rows(project, project.loop_state(), diagnosis) if r.key == key]
        if not rows:
            abort(404, f"The project has no class {key!r}.")
        label = diagnosis.classes.index(key) if key in diagnosis.classes else None
        return render_template("class.html", classes=rows, label=label, **context)

    @pages.get("/<int:project_id>/counts")
    def counts(project_id: int) -> ResponseReturnValue:
        project = watched(project_id)
        return render_template("counts.html", counts=read_counts(project), **context_of(project))

    @pages.get("/<int:project_id>/searches")
    def searches(project_id: int) -> ResponseReturnValue:
        project = watched(project_id)
        return render_template(
            "searches.html",
            activity=project.ledger.note("activity", [None])[0],
            last_error=project.connection_problem or project.ledger.note("last_error"),
            **context_of(project),
        )

    @pages.post("/<int:project_id>/searches")
    def find_more(project_id: int) -> ResponseReturnValue:
        request_search(watched(project_id), request.form.get("key", ""), _posted_example())
        supervisor.notice_event(project_id, None)
        return redirect(url_for(".searches", project_id=project_id), 303)

    @pages.post("/<int:project_id>/searches/<int:number>/stop")
    def stop(project_id: int, number: int) -> ResponseReturnValue:
        stop_search(watched(project_id), number)
        supervisor.notice_event(project_id, None)
        return redirect(url_for(".searches", project_id=project_id), 303)

    @pages.get("/<int:project_id>/pictures/<name>")
    def picture(project_id: int, name: str) -> ResponseReturnValue:
        folder = thumbnail_folder(watched(project_id))
        response = send_from_directory(folder, name, mimetype="image/webp")
        response.headers["Cache-Control"] = PICTURE_CACHE
        return response

    return pages


def _overview(
    project: Project,
    context: views.Context,
    typed: dict[str, str] | None = None,
    refusal: str | None = None,
) -> str:
    state = project.state or State()
    return render_template(
        "project.html",
        **context,
        **views.overview(project, context["diagnosis"]),
        values={name: as_text(value) for name, value in state.settings},
        source_of=state.source_of,
        editable=EDITABLE,
        choices={name: _choices(name) for name in EDITABLE},
        typed=typed or {},
        refusal=refusal,
    )


def _choices(name: str) -> list[str]:
    annotation = Settings.model_fields[name].annotation
    words = [each for each in get_args(annotation) if isinstance(each, str)]
    return ["false", "true"] if annotation is bool else words


def _posted_example() -> Sighting | None:
    """The box of a "find more like this" button; None for a whole class's button."""
    form = request.form
    if "image" not in form:
        return None
    fields = {"image": form["image"], "digest": form["digest"], "xyxy": form["box"].split()}
    try:
        example = Sighting.model_validate(fields)
    except ValidationError:
        abort(400, "The form must hold a task's number and a box of four numbers.")
    x0, y0, x1, y1 = example.xyxy
    if not (0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1):
        abort(400, "The box must lie within its image.")
    return example
