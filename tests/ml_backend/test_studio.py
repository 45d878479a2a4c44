"""The client for Label Studio, against stand-ins for what a real server cannot be made to do."""

import json
import random
import time
from datetime import UTC, datetime

import httpx
import jwt
import pytest
from label_studio_sdk import LabelStudio

from askbox.core.errors import AskboxError
from askbox.ml_backend.studio import batches, client
from askbox.ml_backend.studio.client import Studio, StudioError
from askbox.ml_backend.studio.fetch import fetch_image

URL = "http://127.0.0.1:1/ls/"


def stand_in(respond, key="secret"):
    http = httpx.Client(transport=httpx.MockTransport(respond))
    studio = Studio(LabelStudio(base_url=URL, api_key=key, httpx_client=http))
    studio.outside = http
    return studio


def token(number):
    return jwt.encode({"exp": time.time() + 300, "jti": str(number)}, "k" * 32)


@pytest.mark.parametrize(
    "use",
    [
        lambda studio: studio.send("POST", "projects/", {"a": 1}).content,
        lambda studio: studio.send("POST", "projects/", files={"0": ("a.png", b"x")}).content,
        lambda studio: fetch_image(studio, 1, "/data/upload/1/a.png"),
    ],
    ids=["json", "files", "image"],
)
def test_a_refused_access_token_is_renewed_once(use):
    issued, sizes, first_valid = [], [], 1

    def respond(request):
        if request.url.path == "/ls/api/token/refresh/":
            issued.append(token(len(issued)))
            return httpx.Response(200, json={"access": issued[-1]})
        sizes.append(len(request.content))
        is_valid = request.headers["authorization"].split()[1] in issued[first_valid:]
        return httpx.Response(200 if is_valid else 401, content=b"reply")

    studio = stand_in(respond, token("personal"))
    assert use(studio) == use(studio) == b"reply"
    assert (len(issued), sizes) == (2, [sizes[0]] * 3)
    first_valid = 99
    with pytest.raises(StudioError, match="refused the token"):
        use(studio)
    assert (len(issued), len(sizes)) == (3, 5)


def test_a_refused_legacy_token_is_not_sent_again():
    requests = []
    studio = stand_in(lambda request: requests.append(request) or httpx.Response(401))
    with pytest.raises(StudioError, match="refused the token"):
        studio.send("GET", "projects/")
    assert len(requests) == 1


def test_the_token_stays_under_the_sub_path():
    studio = stand_in(
        lambda request: httpx.Response(200, text=request.headers.get("authorization", ""))
    )
    assert fetch_image(studio, 1, "/ls/static/a.png") == b"Token secret"
    for address in ("/wiki/a.png", "/ls2/a.png", "../a.png", "/ls/%2e%2e/a.png"):
        assert fetch_image(studio, 1, address) == b""


def importing(*states):
    """A server whose background import goes through these states, then stays in the last."""
    states = list(states)

    def respond(request):
        if request.method == "POST":
            return httpx.Response(201, json={"import": 4})
        assert request.url.path == "/ls/api/projects/1/imports/4/"
        state = states.pop(0) if len(states) > 1 else states[0]
        return httpx.Response(state) if isinstance(state, int) else httpx.Response(200, json=state)

    return stand_in(respond)


def test_a_background_import_is_awaited_through_an_outage():
    done = {"status": "completed", "task_ids": [8, 9], "prediction_count": 2}
    assert importing({"status": "created"}, 503, done).import_tasks(1, [{}, {}]) == [8, 9]
    importing({"status": "in_progress"}, done).import_predictions(1, [{}, {}])


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"status": "failed", "error": "no\nimage key"}, "failed: no image key"),
        ({"status": "completed", "task_ids": [8]}, "only 1 of 2 tasks"),
        ({"status": "created"}, "workers are running"),
        (404, "404"),
    ],
)
def test_a_background_import_that_goes_wrong_says_why(state, message, monkeypatch):
    if state == {"status": "created"}:
        monkeypatch.setattr(client, "IMPORT_SECONDS", 0.05)
    with pytest.raises(AskboxError, match=message):
        importing(state).import_tasks(1, [{}, {}])


def test_batches_keep_the_order_and_the_limits(monkeypatch):
    monkeypatch.setattr(batches, "MAX_ITEMS", 4)
    monkeypatch.setattr(batches, "MAX_BYTES", 100)
    rng = random.Random(0)
    for count in range(40):
        items = [{str(n): "x" * rng.choice([0, 5, 40, 200])} for n in range(count)]
        cut = list(batches.json_batches(items))
        assert [item for batch in cut for item in batch] == items
        for batch in cut:
            assert 1 <= len(batch) <= 4
            assert len(batch) == 1 or sum(len(json.dumps(item)) for item in batch) <= 100


@pytest.mark.parametrize("time_and_zone", ["08:00:00 GMT", "08:00:00 -0000", "10:00:00 +0200"])
def test_the_time_of_a_reply_is_in_utc(time_and_zone):
    response = httpx.Response(200, headers={"date": f"Mon, 02 Mar 2026 {time_and_zone}"})
    assert Studio.time_of(response).isoformat() == "2026-03-02T08:00:00+00:00"


@pytest.mark.parametrize("headers", [{}, {"date": "soon"}])
def test_a_reply_without_a_date_gets_an_earlier_time(headers):
    before = datetime.now(UTC)
    found = Studio.time_of(httpx.Response(200, headers=headers))
    assert before <= found + client.CLOCK_SKEW <= datetime.now(UTC)
