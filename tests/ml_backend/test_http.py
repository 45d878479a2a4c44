"""The backend's handlers and its image fetching, against servers that the tests start."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from label_studio_sdk import LabelStudio

from askbox.core.environment import Environment
from askbox.core.errors import UnreadableImage
from askbox.core.files import write_atomically
from askbox.ml_backend.service.registration import address_file, local_backend_url
from askbox.ml_backend.service.supervisor import Supervisor
from askbox.ml_backend.studio import fetch
from askbox.ml_backend.studio.client import Studio, StudioError
from askbox.ml_backend.studio.fetch import fetch_image
from askbox.ml_backend.web.app import create_app


@pytest.fixture
def start_server():
    servers = []

    def start(routes):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.tokens.append(self.headers.get("Authorization"))
                code, location = routes.get(self.path.partition("?")[0], (200, ""))
                self.send_response(code)
                self.send_header("Location", location)
                self.end_headers()
                self.wfile.write(b"picture")

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.tokens, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_the_token_goes_to_label_studio_alone(start_server):
    storage = start_server({})
    own = start_server(
        {"/tasks/7/resolve/": (303, f"{storage.url}/signed"), "/away": (302, storage.url)}
    )
    studio = Studio(LabelStudio(base_url=own.url, api_key="secret"))
    assert fetch_image(studio, 7, "/data/upload/1/a.jpg") == b"picture"
    assert fetch_image(studio, 7, "s3://bucket/a.jpg") == b"picture"
    assert fetch_image(studio, 7, f"{storage.url}/a.jpg", ["127.0.0.1"]) == b"picture"
    for address in (f"{storage.url}/a.jpg", "/away"):
        with pytest.raises(UnreadableImage, match="ASKBOX_IMAGE_HOSTS"):
            fetch_image(studio, 7, address)
    assert (own.tokens, storage.tokens) == (["Token secret"] * 3, [None] * 2)


def test_a_label_studio_on_loopback_is_not_reached_through_a_proxy(start_server, monkeypatch):
    own, proxy = start_server({}), start_server({})
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    environment = Environment(label_studio_url=own.url, label_studio_api_key="secret")
    Studio.from_environment(environment).send("GET", "projects/")
    assert (own.tokens, proxy.tokens) == (["Token secret"], [])


def test_a_name_that_turns_private_after_the_check_gets_no_request(start_server, monkeypatch):
    own, other = start_server({}), start_server({})
    public = [(None, None, None, None, ("1.2.3.4", 0))]  # only the check is told this
    monkeypatch.setattr(fetch, "socket", SimpleNamespace(getaddrinfo=lambda *_: public))
    with pytest.raises(UnreadableImage, match="private address"):
        fetch_image(Studio(LabelStudio(base_url=own.url, api_key="secret")), 1, other.url)
    assert other.tokens == []


def test_spaces_around_an_address_are_ignored(start_server):
    own = start_server({"/a.jpg": (302, "/moved"), "/moved": (404, "")})
    studio = Studio(LabelStudio(base_url=own.url, api_key="secret"))
    with pytest.raises(UnreadableImage, match="404"):  # so exactly /a.jpg was asked for
        fetch_image(studio, 1, f" {own.url}/a.jpg\r\n")


def test_a_bad_image_is_told_from_an_outage(start_server, tmp_path, monkeypatch):
    own = start_server({"/gone": (404, ""), "/loop": (302, "/loop"), "/busy": (503, "")})
    studio = Studio(LabelStudio(base_url=own.url, api_key="secret"))
    assert (
        fetch_image(studio, 1, f"data:image/png;base64,{base64.b64encode(b'x').decode()}") == b"x"
    )
    (tmp_path / "local.jpg").write_text("private")
    monkeypatch.setattr(fetch, "MAX_IMAGE_BYTES", 3)
    for address in ("/gone", "/loop", "/large", "data:broken", (tmp_path / "local.jpg").as_uri()):
        with pytest.raises(UnreadableImage):
            fetch_image(studio, 1, address)
    with pytest.raises(StudioError):
        fetch_image(studio, 1, "/busy")


def test_connect_finds_only_the_backend_of_its_own_label_studio(tmp_path, monkeypatch):
    def project_at(url):
        return SimpleNamespace(studio=Studio(LabelStudio(base_url=url, api_key="secret")))

    monkeypatch.setenv("ASKBOX_HOME", str(tmp_path))
    write_atomically(address_file(project_at("http://127.0.0.1:1").studio), b"http://127.0.0.1:3")
    assert local_backend_url(project_at("http://localhost:1/")) == "http://127.0.0.1:3"
    assert local_backend_url(project_at("http://localhost:2")) is None


def client(password=None):
    return create_app(Supervisor(None, Environment(), None), password).test_client()


def test_a_cold_backend_answers():
    assert client().get("/health").json["status"] == "UP"
    assert client().post("/setup", json={"project": "3.17"}).json == {"model_version": "askbox-0"}
    assert client().post("/predict", json={"tasks": [{"id": 1}]}).json == {"results": [[]]}


def test_only_an_edit_makes_the_supervisor_read_the_model_settings():
    supervisor = Supervisor(None, Environment(), None)
    project = SimpleNamespace(id=3, work_fields={"id": 4, "model_version": ""}, state=None)
    stored = '{"teach_objects": 5}'
    reconciler = supervisor.reconcilers[3] = SimpleNamespace(
        project=project, extra_params={4: stored}
    )
    edits, web = [], create_app(supervisor).test_client()
    for number, text in ((3, None), (4, stored), (3, stored), (4, "")):
        reconciler.settings_edited = False
        web.post("/setup", json={"project": f"{number}.17", "extra_params": text})
        edits.append(reconciler.settings_edited)
    assert edits == [False, False, True, True]


def test_setup_names_the_missing_tag_in_the_status_line():
    response = client().post("/setup", json={"schema": "<View/>"})
    assert response.status == "400 The labeling config has no <Image> tag."


@pytest.mark.parametrize("body", ["[]", "{", '{"tasks": [1]}', "[" * 100_000], ids=range(4))
def test_a_malformed_request_gets_a_400(body):
    response = client().post("/predict", data=body, content_type="application/json")
    assert (response.status_code, list(response.json)) == (400, ["error"])


def test_entities_and_oversized_requests_are_refused():
    schema = '<!DOCTYPE View [<!ENTITY a "b">]><View/>'
    assert "DOCTYPE" in client().post("/setup", json={"schema": schema}).status
    huge = {"CONTENT_LENGTH": "64000001"}
    assert client().post("/webhook", json={}, environ_overrides=huge).status_code == 413


def test_only_loopback_names_or_the_password_get_in():
    assert client().post("/webhook", json={}, headers={"Host": "example.com"}).status_code == 400
    assert client().post("/webhook", data="{}", content_type="text/plain").status_code == 415
    assert client("pw").post("/webhook", json={}).status_code == 401
    assert {client("pw").get(path).status_code for path in ("/dashboard/", "/metrics")} == {401}
    assert client("pw").post("/webhook", json={}, auth=("askbox", "no")).status_code == 401
    assert client("pw").post("/webhook", json={}, auth=("askbox", "pw")).status_code == 201


def test_the_dashboard_answers_errors_with_pages_and_the_protocol_with_json():
    refusals = {
        404: client().get("/dashboard/7/mistakes"),
        405: client().delete("/dashboard/7"),
        403: client().post("/dashboard/7/searches", data={"key": "cat"}),
        400: client().get("/dashboard/7/pictures/a.webp", headers={"Host": "example.com"}),
        401: client("pw").get("/dashboard/7/pictures/a.webp"),
    }
    for code, response in refusals.items():
        assert (response.status_code, response.mimetype) == (code, "text/html")
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert "askbox connect 7" in refusals[404].text
    assert refusals[401].www_authenticate.type == "basic"
    assert client("pw").post("/dashboard/7/searches").status_code == 401
    assert client().get("/dashboard/nothing/here").mimetype == "text/html"
    assert list(client().get("/dashboards").json) == ["error"]


def test_a_fault_in_the_dashboard_is_a_page_without_details():
    supervisor = Supervisor(None, Environment(), None)
    supervisor.reconcilers[3] = SimpleNamespace(project=None)
    response = create_app(supervisor).test_client().get("/dashboard/")
    assert (response.status_code, response.mimetype) == (500, "text/html")
    assert "NoneType" not in response.text


def test_a_browser_is_led_to_the_dashboard():
    assert client().get("/", headers={"Accept": "text/html,*/*"}).location == "/dashboard/"
    assert client().get("/", headers={"Accept": "*/*"}).json["status"] == "UP"
