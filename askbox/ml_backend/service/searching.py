"""Serving "find more like this": searching the pool in short jobs, and queuing what is found.

All progress is in the ledger, so a search goes on after a restart. Its questions are ordinary
yes/no questions, whose answers the next round trains on. `publish` keeps them at the head.
"""

import time
from collections.abc import Mapping, Sequence
from itertools import islice

from askbox.core.answers import Ask, Box, Kind
from askbox.core.progress import Track
from askbox.detector.storage import CARD, WEIGHTS
from askbox.label_config.marker import image_fingerprint
from askbox.ml_backend.jobs.dispatch import Dispatcher
from askbox.ml_backend.jobs.kinds import Job
from askbox.ml_backend.jobs.search import Query, Scan, Scanned
from askbox.ml_backend.service.prefetch import READY
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.publish import close_tasks, repair
from askbox.ml_backend.service.rounds import feature_store, latest_model
from askbox.ml_backend.service.searches import (
    QuestionKey,
    Reply,
    Search,
    Sighting,
    Stage,
    editing_searches,
    question_key,
    stored_searches,
)
from askbox.selectors.lookalikes import is_unsettled, repeats_last, settled_boxes

JOB_IMAGES, JOB_SECONDS = 500, 6  # the backend looks at the answers between two jobs
QUESTIONS = 24  # that are queued when the whole pool has been searched
EARLY_QUESTIONS, EARLY_SECONDS = 12, 120  # a long search also queues its best after this time
MAX_CANDIDATES = 100
SEARCHED = "searched images"  # the ledger's note of them, by the number of the search


def search_pool(project: Project, dispatcher: Dispatcher, track: Track) -> str | None:
    """Searches for a few seconds. Returns what it is doing, or None if there is nothing to do."""
    keys, networks = project.classes.keys, dispatcher.here.networks
    searches = [s for s in stored_searches(project) if s.stage is Stage.SEARCHING and s.key in keys]
    model = latest_model(project, networks) if searches else None
    if model is None or (folder := project.latest_model_folder()) is None:
        return None
    state, noted, started = (
        project.loop_state(),
        project.ledger.note(SEARCHED, {}),
        time.monotonic(),
    )
    pool, urls = set(state.incomplete), project.tasks.urls
    searched = {search.number: set(noted.get(str(search.number), ())) for search in searches}

    # One pass serves every search. Images with cached features go first, since they are quick.
    store, shares = feature_store(project, networks), max(len(dispatcher.workers()), 1)
    left = sorted(pool - searched[searches[-1].number])
    cached = (image for image in left if store.has(image, model.feature_config))
    head = list(islice(cached, shares * JOB_IMAGES)) or left[: shares * JOB_IMAGES]
    queries = {search.number: _query(project, search) for search in searches}
    examples = [image for query in queries.values() for image, _ in query.examples]
    files = {name: (folder / name).read_bytes() for name in (CARD, WEIGHTS)}
    jobs = [
        Job(
            networks=networks.names,
            urls={image: urls[image] for image in (*share, *examples)},
            digests=_digests(project, [*share, *examples]),
            display_range=project.display_range,
            work=Scan(
                files=files,
                queries=queries,
                images=share,
                keep_features=len(pool) <= READY,
                seconds=JOB_SECONDS,
            ),
        )
        for share in filter(None, (head[n::shares] for n in range(shares)))
    ]
    results: list[Scanned] = []
    for outcome in dispatcher.run(jobs, track):
        assert outcome.scanned
        project.add_digests(outcome.digests)
        project.report_unreadable(outcome.scanned.unreadable)
        results.append(outcome.scanned)

    settled = {number: settled_boxes(state, query.label) for number, query in queries.items()}
    with editing_searches(project) as stored:
        for search in (s for s in stored if s.number in searched and s.stage is Stage.SEARCHING):
            done = searched[search.number]
            for result in results:
                _take_result(project, search, result, done, settled[search.number])
                done.update(result.images)
            search.searched, search.total = len(done & pool), len(pool)
            search.seconds += time.monotonic() - started
    project.ledger.set_note(SEARCHED, {str(n): sorted(done) for n, done in searched.items()})
    to_go = max(len(pool - done) for done in searched.values())
    return f"Searching the pool ({to_go} images to go)"


def queue_findings(project: Project) -> None:
    """Brings the queue into line with the searches. The caller holds the "queue" lock."""
    if not any(s.is_active or s.count(Reply.WAITING) for s in stored_searches(project)):
        return
    with editing_searches(project) as searches:
        _follow_tasks(project, searches)
        for search in searches:
            if search.is_active:
                _advance(project, search, searches)
    waiting = [(s, each) for s in searches for each in s.asked if each.reply is Reply.WAITING]
    wanted = {each.task for search, each in waiting if search.is_active}
    unwanted = {each.task for _, each in waiting if each.task and each.task not in wanted}
    close_tasks(project, unwanted)
    missing = [
        Ask(Kind.YES_NO, each.image, (Box(each.xyxy, project.classes.keys.index(search.key)),))
        for search, each in waiting
        if search.is_active and each.task is None
    ]
    if missing:
        repair(project, missing)
    with editing_searches(project) as searches:
        _follow_tasks(project, searches)
        for search in searches:
            for each in search.asked:
                if each.task is None:  # it could not be published
                    each.reply = Reply.NONE
            if search.stage is Stage.ASKING and not search.count(Reply.WAITING):
                search.stage = Stage.SERVED


def _digests(project: Project, images: Sequence[int]) -> dict[str, str]:
    """Those that are known, as a job takes them."""
    source = project.images
    known = {image_fingerprint(source.urls[image]): source.digest(image) for image in images}
    return {fingerprint: digest for fingerprint, digest in known.items() if digest}


def _query(project: Project, search: Search) -> Query:
    label = project.classes.keys.index(search.key)
    examples = [each for each in search.examples if _is_current(project, each)]
    return Query(label=label, examples=[(each.image, Box(each.xyxy, label)) for each in examples])


def _is_current(project: Project, sighting: Sighting) -> bool:
    """Whether its task still shows the same picture."""
    is_there = sighting.image in project.tasks.urls
    return is_there and project.images.digest(sighting.image) == sighting.digest


def _take_result(
    project: Project,
    search: Search,
    result: Scanned,
    done: set[int],
    settled: Mapping[int, Sequence[Box]],
) -> None:
    if search.number not in result.boxes:
        search.stage, search.problem = Stage.STOPPED, "Its example can no longer be read."
        return
    seen, images = done | {each.image for each in search.candidates}, project.images
    found = [
        Sighting(image=image, digest=digest, xyxy=_rounded(box), score=box.score)
        for image, box in result.boxes[search.number]
        if image not in seen
        and is_unsettled(image, box, settled)
        and (digest := images.digest(image))
    ]
    candidates = [*search.candidates, *found]
    order = repeats_last([each.box for each in candidates])
    search.candidates = [candidates[i] for i in order[:MAX_CANDIDATES]]


def _rounded(box: Box) -> tuple[float, float, float, float]:
    """A question is recognised by its box, which must come back from Label Studio unchanged."""
    x0, y0, x1, y1 = (round(value, 6) for value in box.xyxy)
    return x0, y0, x1, y1


def _advance(project: Project, search: Search, searches: Sequence[Search]) -> None:
    """Chooses the search's questions once it is time to."""
    if search.key not in project.classes.keys:
        search.stage, search.problem = Stage.STOPPED, "Its class has been removed."
    elif search.stage is Stage.SEARCHING and search.searched == search.total:
        _choose(project, search, searches, QUESTIONS)
        search.stage, search.candidates = Stage.ASKING, []
    elif search.candidates and search.seconds >= EARLY_SECONDS and not search.asked:
        _choose(project, search, searches, EARLY_QUESTIONS)


def _choose(project: Project, search: Search, searches: Sequence[Search], count: int) -> None:
    state = project.loop_state()
    settled = settled_boxes(state, state.classes.index(search.key))
    for other in (each for each in searches if each.key == search.key):
        for each in other.asked:
            if each.reply is Reply.WAITING:  # it may have no task yet
                settled[each.image].append(each.box)
    pool = set(state.incomplete)
    usable = [
        each
        for each in search.candidates
        if each.image in pool
        and _is_current(project, each)
        and is_unsettled(each.image, each.box, settled)
    ]
    search.asked, search.candidates = search.asked + usable[:count], usable[count:]


def _follow_tasks(project: Project, searches: Sequence[Search]) -> None:
    """Gives each question its work task and its reply, as of the last sync."""
    tasks, keys = project.tasks, project.classes.keys
    latest: dict[QuestionKey | None, int] = {
        question_key(part, keys): number
        for number, task in tasks.work.items()
        if task.ask.kind is Kind.YES_NO and (task.is_touched or not task.is_closed)
        for part in task.ask.parts
    }
    replies = {
        (answer.image, box.xyxy, keys[box.label]): Reply.YES if answer.boxes else Reply.NO
        for answer in tasks.answers
        if answer.kind is Kind.YES_NO
        for box in (*answer.boxes, *answer.denied)
        if box.label is not None
    }
    for search in searches:
        for each in search.asked:
            key = search.question_key(each)
            if key in replies:
                each.task, each.reply = latest.get(key, each.task), replies[key]
            elif each.reply is Reply.WAITING:
                each.task = latest.get(key)  # None if it was withdrawn: it is then asked again
                is_skipped = each.task is not None and each.task not in tasks.pending
                if is_skipped or not (each.task or _is_current(project, each)):
                    each.reply = Reply.NONE
