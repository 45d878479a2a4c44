"""The ML backend protocol. Handlers do no training, and take only ids from a request."""

import hmac
import time
from typing import Any

from flask import Flask, Response, abort, g, jsonify, redirect, request, url_for
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from werkzeug.exceptions import HTTPException

from askbox.core.errors import AskboxError
from askbox.core.memory import release_memory
from askbox.label_config.interface import parse, read_interface
from askbox.ml_backend.service.metrics import REQUESTS
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.ml_backend.studio.client import LOOPBACK_NAMES
from askbox.ml_backend.web.dashboard.errors import error_page, is_for_dashboard
from askbox.ml_backend.web.dashboard.pages import dashboard
from askbox.ml_backend.web.predict import results

MAX_REQUEST_BYTES = 64_000_000
FAILED = "askbox could not make this page. The backend's log has the cause."


def create_app(supervisor: Supervisor, password: str | None = None) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    if password is None:  # or a web page could reach us by pointing its own name at loopback
        app.config["TRUSTED_HOSTS"] = list(LOOPBACK_NAMES)

    @app.before_request
    def start_clock() -> None:
        g.started = time.monotonic()

    @app.teardown_request
    def stop_clock(_: BaseException | None) -> None:
        if request.url_rule and "started" in g:
            REQUESTS.labels(request.url_rule.rule).observe(time.monotonic() - g.started)

    @app.before_request
    def authenticate() -> Response | None:
        given = (request.authorization and request.authorization.password) or ""
        if (
            password is None
            or request.path == "/health"
            or hmac.compare_digest(given.encode(), password.encode())
        ):
            return None
        refusal = (
            error_page(401, "Sign in with any name, and ASKBOX_BACKEND_PASSWORD as the password.")
            if is_for_dashboard()
            else Response("Wrong password.", 401)
        )
        refusal.headers["WWW-Authenticate"] = 'Basic realm="askbox"'
        return refusal

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> ResponseReturnValue:
        if is_for_dashboard():
            return error_page(error.code or 500, FAILED if error.code == 500 else error.description)
        return {"error": error.description}, error.code or 500

    @app.errorhandler(AskboxError)
    def refuse(error: AskboxError) -> ResponseReturnValue:
        if is_for_dashboard():
            return error_page(400, str(error))
        # Label Studio shows an admin the status line, and never the body.
        response = jsonify(error=str(error))
        response.status = f"400 {str(error).encode('unicode_escape').decode()[:200]}"
        return response

    app.register_blueprint(dashboard(supervisor))

    @app.get("/")
    def root() -> ResponseReturnValue:
        is_browser = "text/html" in request.accept_mimetypes.values()
        return redirect(url_for("dashboard.index")) if is_browser else health()

    @app.get("/health")
    def health() -> ResponseReturnValue:
        return {"status": "UP", "model_class": "askbox"}

    @app.post("/setup")
    def setup() -> ResponseReturnValue:
        body = _body()
        if isinstance(body.get("schema"), str):
            read_interface(parse(body["schema"]))
        supervisor.notice_extra_params(_project_id(body), body.get("extra_params"))
        return {"model_version": supervisor.model_version(_project_id(body))}

    @app.post("/predict")
    def predictions() -> ResponseReturnValue:
        body = _body()
        tasks = body.get("tasks")
        if not isinstance(tasks, list) or not all(
            isinstance(t, dict) and isinstance(t.get("id"), int) for t in tasks
        ):
            abort(400, '"tasks" must be a list of tasks, each with an "id".')
        params = body.get("params")
        context = params.get("context") if isinstance(params, dict) else None
        ids = [task["id"] for task in tasks]
        found = results(supervisor, _project_id(body), ids, context)
        release_memory()  # or each of the server's threads would keep an image's worth
        return {"results": found}

    @app.post("/webhook")
    def webhook() -> ResponseReturnValue:
        body = _body()
        supervisor.notice_event(_project_id(body), body.get("action"))
        return {"status": "ok"}, 201

    @app.get("/metrics")
    def metrics() -> ResponseReturnValue:
        return Response(generate_latest(), content_type=CONTENT_TYPE_LATEST)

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
