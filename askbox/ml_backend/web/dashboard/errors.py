"""Errors as pages, for people. Label Studio's own requests get JSON instead."""

from flask import Response, render_template, request
from werkzeug.http import HTTP_STATUS_CODES

from askbox.ml_backend.web.dashboard.views import stylesheet

PREFIX = "/dashboard"
# The page holds its own styles, since a request for them may be refused as well.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"


def is_for_dashboard() -> bool:
    return f"{request.path}/".startswith(f"{PREFIX}/")


def error_page(code: int, message: str | None) -> Response:
    project_id = (request.view_args or {}).get("project_id") if request.method == "POST" else None
    page = render_template(
        "error.html",
        heading=HTTP_STATUS_CODES.get(code, "Error"),
        message=message,
        home=f"{request.script_root}{PREFIX}/",
        back_to=project_id,
        stylesheet=stylesheet(),
    )
    return Response(page, code, {"Content-Security-Policy": POLICY})
