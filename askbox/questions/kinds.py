"""The interface of a kind of question, and the list of them."""

from typing import Protocol

from askbox.core.answers import Answer, Ask
from askbox.core.costs import Costs
from askbox.questions import boxes, clicks, grid, pick_class, reload_guard, yes_no
from askbox.questions.interface import Interface
from askbox.questions.page import MODE, Element, Page, Pictures
from askbox.questions.results import Json, choice


class Question(Protocol):
    """Each kind is a module with these names."""

    MODE: str  # the value of the hidden choice that shows its template

    def template(self, interface: Interface) -> Element:
        """Its part of the labeling config."""

    def page(self, ask: Ask, interface: Interface, pictures: Pictures) -> Page:
        """What its task shows in that template."""

    def prediction(self, ask: Ask, interface: Interface) -> list[Json]:
        """The results that its task opens with."""

    def read(self, result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
        """An answer for each of the ask's parts, or None where the result gives none.

        A malformed result raises ValueError, KeyError or TypeError.
        """

    def price(self, answer: Answer, costs: Costs) -> float:
        """The seconds that the answer costs. It must be linear in `costs`."""


_ALL: list[Question] = [boxes, clicks, yes_no, pick_class, grid]
QUESTIONS = {question.MODE: question for question in _ALL}


def question_for(ask: Ask) -> Question:
    return grid if ask.tiles else QUESTIONS[ask.kind]


def prediction_result(ask: Ask, interface: Interface) -> list[Json]:
    return question_for(ask).prediction(ask, interface) + reload_guard.prediction(interface)


def read_answers(result: list[Json], ask: Ask, interface: Interface) -> list[Answer | None]:
    """An image's task may have opened for boxes or for clicks, so its result tells which."""
    if ask.kind.is_question:
        return question_for(ask).read(result, ask, interface)
    (drawn,), (clicked,) = (each.read(result, ask, interface) for each in (boxes, clicks))
    assert drawn and clicked
    is_clicked = not drawn.boxes and (clicked.clicks or choice(result, MODE) == clicks.MODE)
    return [clicked if is_clicked else drawn]
