"""The ML backend protocol. Handlers do no training, and take only ids from a request."""

import hmac
from typing import Any

from flask import Flask, Response, abort, jsonify, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from askbox.dashboard.pages import dashboard
from askbox.errors import AskboxError
from askbox.label_config.annotations import clicked_point
from askbox.label_config.interface import parse, read_interface
from askbox.ml_backend.client import LOOPBACK_NAMES
from askbox.ml_backend.predict import box_for_click, predict
from askbox.ml_backend.publish import Version
from askbox.ml_backend.worker import Worker

MAX_REQUEST_BYTES = 64_000_000


def create_app(worker: Worker, password: str | None = None) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    if password is None:  # or a web page could reach us by pointing its own name at loopback
        app.config["TRUSTED_HOSTS"] = list(LOOPBACK_NAMES)

    def model_version(project_id: int | None) -> str:
        watch = worker.watches.get(project_id or 0)
        current = watch.project.fields["model_version"] if watch else None
        return str(Version.parse(current) or Version(0))

    @app.before_request
    def authenticate() -> Response | None:
        given = (request.authorization and request.authorization.password) or ""
        if (
            password is None
            or request.path == "/health"
            or hmac.compare_digest(given.encode(), password.encode())
        ):
            return None
        return Response("Wrong password.", 401, {"WWW-Authenticate": 'Basic realm="askbox"'})

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> ResponseReturnValue:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(AskboxError)
    def refuse(error: AskboxError) -> ResponseReturnValue:
        # Label Studio shows an admin the status line, and never the body.
        response = jsonify(error=str(error))
        response.status = f"400 {str(error).encode('unicode_escape').decode()[:200]}"
        return response

    app.register_blueprint(dashboard(worker))

    @app.get("/")
    @app.get("/health")
    def health() -> ResponseReturnValue:
        return {"status": "UP", "model_class": "askbox"}

    @app.post("/setup")
    def setup() -> ResponseReturnValue:
        body = _body()
        if isinstance(body.get("schema"), str):
            read_interface(parse(body["schema"]))
        if project_id := _project_id(body):
            worker.notice_extra_params(project_id, body.get("extra_params"))
        return {"model_version": model_version(project_id)}

    @app.post("/predict")
    def predictions() -> ResponseReturnValue:
        body = _body()
        tasks = body.get("tasks")
        if not isinstance(tasks, list) or not all(
            isinstance(t, dict) and isinstance(t.get("id"), int) for t in tasks
        ):
            abort(400, '"tasks" must be a list of tasks, each with an "id".')
        watch = worker.watches.get(_project_id(body) or 0)
        ids = [task["id"] for task in tasks]
        params = body.get("params")
        context = params.get("context") if isinstance(params, dict) else None
        if watch is None:
            return {"results": [[] for _ in ids]}
        if not context or len(ids) != 1:
            return {"results": predict(watch.project, worker.networks, ids)}
        try:
            click = clicked_point(context["result"], watch.project.interface)
        except (AttributeError, KeyError, TypeError, ValueError):
            abort(400, '"context" must hold the "result" of a key point.')
        found = click and box_for_click(watch.project, worker.networks, ids[0], click)
        return {"results": found or [{"result": []}]}

    @app.post("/webhook")
    def webhook() -> ResponseReturnValue:
        body = _body()
        if body.get("action") == "START_TRAINING" and (project_id := _project_id(body)):
            worker.request_round(project_id)
        else:
            worker.wake()
        return {"status": "ok"}, 201

    return app


def _body() -> dict[str, Any]:
    try:
        body = request.get_json()
    except RecursionError:
        abort(400, "The body is nested too deeply.")
    if not isinstance(body, dict):
        abort(400, "The body must be a JSON object.")
    return body


def _project_id(body: dict[str, Any]) -> int | None:
    """A webhook sends the project itself; the other calls send "id.timestamp"."""
    project = body.get("project")
    number = str(project.get("id") if isinstance(project, dict) else project).partition(".")[0]
    return int(number) if number.isdecimal() and len(number) < 19 else None
