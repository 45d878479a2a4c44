"""The requests to "find more like this", as the ledger keeps them. searching.py serves them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum

from pydantic import BaseModel

from askbox.core.answers import Ask, Box, Xyxy
from askbox.core.errors import AskboxError, from_newer_askbox
from askbox.core.sampling import shuffled
from askbox.ml_backend.service.click_boxes import stored_click_boxes
from askbox.ml_backend.service.ownership import our_name
from askbox.ml_backend.service.project import Project

NOTE, SEARCHES_FORMAT = "searches", 1
MAX_ACTIVE, KEPT = 8, 12  # searches
MAX_EXAMPLES = 12  # of a class

QuestionKey = tuple[int, Xyxy, str]  # a yes/no question's image, box and class key


class Stage(StrEnum):
    SEARCHING = "searching"
    ASKING = "asking"  # the pool has been searched, and questions wait for their answers
    SERVED = "served"
    STOPPED = "stopped"


class Reply(StrEnum):
    WAITING = "waiting"
    YES = "yes"
    NO = "no"
    NONE = "none"  # skipped, or withdrawn because its image was boxed or changed


class Sighting(BaseModel):
    """A box in an image: an example to search for, or something that was found."""

    image: int
    digest: str  # of the image's file
    xyxy: Xyxy
    score: float = 1.0
    task: int | None = None  # the work task that asks about it
    reply: Reply = Reply.WAITING

    @property
    def box(self) -> Box:
        return Box(self.xyxy, None, self.score)


class Search(BaseModel):
    number: int
    key: str  # of the class
    examples: list[Sighting]
    is_from_box: bool  # or else from the class's labelled objects
    stage: Stage = Stage.SEARCHING
    problem: str | None = None  # why askbox stopped it
    searched: int = 0  # images
    total: int | None = None  # None until the search begins
    seconds: float = 0  # spent searching
    candidates: list[Sighting] = []  # the best so far, which nobody has been asked about
    asked: list[Sighting] = []

    @property
    def is_active(self) -> bool:
        return self.stage in (Stage.SEARCHING, Stage.ASKING)

    def question_key(self, sighting: Sighting) -> QuestionKey:
        return sighting.image, sighting.xyxy, self.key

    def count(self, reply: str) -> int:
        return sum(each.reply == reply for each in self.asked)


def question_key(ask: Ask, keys: Sequence[str]) -> QuestionKey | None:
    """None unless the ask is about one box of a known class."""
    if not ask.kind.is_question or not ask.boxes or ask.boxes[0].label is None:
        return None
    return ask.image, ask.boxes[0].xyxy, keys[ask.boxes[0].label]


def stored_searches(project: Project) -> list[Search]:
    """Oldest first."""
    noted = project.ledger.note(NOTE, {"format": SEARCHES_FORMAT, "searches": []})
    if noted["format"] != SEARCHES_FORMAT:
        raise from_newer_askbox(f"{project.ledger.path} was written by")
    return [Search.model_validate(each) for each in noted["searches"]]


@contextmanager
def editing_searches(project: Project) -> Iterator[list[Search]]:
    """Yields the searches, and stores whatever is changed in them. Keep it brief: it locks them."""
    with project.lock(NOTE):
        searches = stored_searches(project)
        yield searches
        kept = [each for each in searches if each.is_active or each in searches[-KEPT:]]
        dumped = [each.model_dump(mode="json") for each in kept]
        project.ledger.set_note(NOTE, {"format": SEARCHES_FORMAT, "searches": dumped})


def requested_questions(project: Project) -> set[QuestionKey]:
    """The questions that belong at the head of the queue."""
    active = (search for search in stored_searches(project) if search.is_active)
    return {search.question_key(each) for search in active for each in search.asked}


def request_search(project: Project, key: str, example: Sighting | None = None) -> Search:
    """Notes a search for more of a class: like one box, or else like its labelled objects."""
    if project.connected_state().owner != our_name():
        raise AskboxError("Another backend runs this project. Start the search on its dashboard.")
    if key not in project.classes.keys:
        raise AskboxError(f"The project no longer has the class {key!r}.")
    if example and project.tasks.pool.digests.get(example.image) != example.digest:
        raise AskboxError(f"The image of task {example.image} has been changed or deleted.")
    examples = [example] if example else _examples_of(project, project.classes.keys.index(key))
    if not examples:
        raise AskboxError("Nothing of this class has a box yet. Draw one in Label Studio first.")
    with editing_searches(project) as searches:
        active = [each for each in searches if each.is_active]
        for each in active:  # a second press of the button
            is_same = each.examples == examples if example else not each.is_from_box
            if each.key == key and is_same:
                return each
        if len(active) >= MAX_ACTIVE:
            raise AskboxError(
                f"{MAX_ACTIVE} searches are under way. Answer their questions, or stop one, first."
            )
        number = searches[-1].number + 1 if searches else 1
        searches.append(
            Search(number=number, key=key, examples=examples, is_from_box=example is not None)
        )
        return searches[-1]


def stop_search(project: Project, number: int) -> None:
    """The backend then withdraws the questions that nobody has answered."""
    with editing_searches(project) as searches:
        for search in searches:
            if search.number == number and search.is_active:
                search.stage, search.candidates = Stage.STOPPED, []


def _examples_of(project: Project, label: int) -> list[Sighting]:
    """One object from each of some images. Boxes made from clicks serve only if no other does."""
    labels, digests = project.tasks.labels, project.tasks.pool.digests

    def chosen(objects: dict[int, Sequence[Box]]) -> list[Sighting]:
        own = {i: box for i, boxes in objects.items() for box in boxes if box.label == label}
        images = shuffled(own.keys() & digests.keys())[:MAX_EXAMPLES]
        return [Sighting(image=i, digest=digests[i], xyxy=own[i].xyxy) for i in images]

    by_people = chosen({image: each.drawn or each.confirmed for image, each in labels.items()})
    return by_people or chosen(dict(stored_click_boxes(project.ledger, project.loop_state())))
