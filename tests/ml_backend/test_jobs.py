"""The dispatcher and the worker on a real Redis, with jobs that cost nothing."""

import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import rq
from rq.serializers import JSONSerializer

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.core.progress import silently
from askbox.detector.features.store import FeatureConfig
from askbox.ml_backend.jobs import dispatch
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.jobs.kinds import Extraction, Job, Outcome
from askbox.ml_backend.jobs.queue import FUNCTION, QUEUE, JobQueue
from askbox.ml_backend.jobs.worker import Worker
from benchmarks.live_loop import free_port
from tests.commands import askbox, refusal
from tests.ml_backend.live.servers import redis_server
from tests.ml_backend.live.support import PATIENCE_SECONDS, eventually


def job(image):
    work = Extraction(feature_config=FeatureConfig(), seconds=1)
    return Job(networks=("encoder", "proposer"), urls={image: "url"}, work=work)


def echo(job, track):
    return Outcome(extracted=list(job.urls))


def executor(execute):
    return SimpleNamespace(environment=Environment.load(), execute=execute)


@pytest.fixture
def queue(monkeypatch):
    port = free_port()
    monkeypatch.setenv("ASKBOX_REDIS_URL", f"redis://127.0.0.1:{port}")
    with redis_server(port):
        yield JobQueue.of(Environment.load())


def with_worker(execute, scenario):
    """Runs a worker in the main thread, as RQ needs, and stops it by Ctrl-C after the scenario."""
    queue, main = JobQueue.of(Environment.load()), threading.get_ident()

    def play():
        try:
            eventually(queue.workers, "the worker")
            return scenario()
        finally:
            signal.pthread_kill(main, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
            played = pool.submit(play)
            Worker(queue, executor(execute)).run()
    finally:
        signal.signal(signal.SIGINT, before)
    return played.result()


def test_outcomes_come_in_order_and_leave_no_job_behind(queue):
    def scenario():
        askbox("worker", "--check")
        return Dispatcher(executor(None)).run([job(n) for n in range(3)], silently)

    assert [outcome.extracted for outcome in with_worker(echo, scenario)] == [[0], [1], [2]]
    assert queue.redis.keys("rq:job:*") == queue.redis.keys("rq:results:*") == []
    assert "No worker" in refusal("worker", "--check")


def test_a_workers_progress_and_its_error_reach_the_backend(queue):
    shown = threading.Event()

    def fail(job, track):
        for _ in track("ab", "Learning"):
            assert shown.wait(PATIENCE_SECONDS)
        raise AskboxError("out of luck")

    def track(items, description):
        if "Learning (0 of 2)" in description:
            shown.set()
        return items

    with pytest.raises(AskboxError, match=r"On the worker .*: out of luck"):
        with_worker(fail, lambda: Dispatcher(executor(None)).run([job(1)], track))


def test_a_worker_runs_nothing_else_that_is_put_in_redis(queue, tmp_path):
    class Pickled:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    plain = rq.Queue(QUEUE, queue.redis, serializer=JSONSerializer)
    callbacks = {on: rq.Callback("planted.call") for on in ("on_success", "on_failure")}
    plain.enqueue("os.mkdir", str(tmp_path / "called"), **callbacks)
    plain.enqueue(FUNCTION, job(1).model_dump_json(), **callbacks)
    plain.enqueue(FUNCTION, "not", "a job", **callbacks)
    for field in ("data", "meta", "result", "created_at", "timeout"):
        queue.redis.hset(plain.enqueue(FUNCTION, "{}").key, field, pickle.dumps(Pickled()))

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        (outcome,) = with_worker(echo, lambda: Dispatcher(executor(None)).run([job(7)], silently))
    assert outcome.extracted == [7]
    assert [path.name for path in tmp_path.iterdir()] == ["planted.py"]


def test_a_job_that_redis_forgot_is_queued_again(queue, monkeypatch):
    monkeypatch.setattr(dispatch, "LOST_SECONDS", 0)
    worker = Worker(queue, executor(echo))
    worker.heartbeat()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(Dispatcher(executor(None)).run, [job(1)], silently)
        eventually(queue.rq.get_job_ids)
        queue.redis.flushall()
        assert with_worker(echo, running.result)[0].extracted == [1]


def test_a_job_runs_here_while_the_only_worker_is_busy_and_ctrl_c_stops_that(queue, monkeypatch):
    begun = threading.Event()

    def hang(job, track):
        begun.set()
        threading.Event().wait(PATIENCE_SECONDS)

    def scenario():
        queue.enqueue("long", job(1).model_dump_json())
        assert begun.wait(PATIENCE_SECONDS)
        return Dispatcher(executor(echo)).run([job(2)], silently)

    monkeypatch.setattr(dispatch, "UNCLAIMED_SECONDS", 0.3)
    assert with_worker(hang, scenario)[0].extracted == [2]
    assert (queue.rq.get_job_ids(), queue.workers(), queue.outcome("long")) == ([], {}, None)


def test_without_redis_no_more_jobs_run_at_once_than_there_are_cores(monkeypatch):
    monkeypatch.setattr(dispatch, "usable_cores", lambda: 2)
    begun, waiting, released = [], threading.Event(), threading.Event()

    def block(job, track):
        begun.append(job)
        assert released.wait(PATIENCE_SECONDS)
        return echo(job, track)

    dispatcher = Dispatcher(executor(block))
    with ThreadPoolExecutor(3) as pool:
        runs = [
            pool.submit(dispatcher.run, [job(n)], lambda items, _: waiting.set() or items)
            for n in range(3)
        ]
        eventually(lambda: len(begun) >= 2 and (waiting.is_set() or len(begun) == 3))
        at_once = len(begun)
        released.set()
    assert at_once == 2
    assert [run.result()[0].extracted for run in runs] == [[0], [1], [2]]
