"""Answers through renames, additions and removals of classes."""

from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askbox.core.answers import Ask, Box, Kind
from askbox.core.errors import AskboxError
from askbox.label_config.classes import checked_categories, classes_of
from askbox.label_config.interface import parse, read_interface
from askbox.label_config.work_config import work_interface
from askbox.questions import boxes, reload_guard
from tests.label_config.examples import WORK, annotation, read, rectangle, task, work_box, work_task

NAMES = st.lists(st.sampled_from("abcde"), min_size=1, unique=True)


def config(*names):
    tags = "".join(
        f"<Label value={name}/>" if '"' in name else f'<Label value="{name}"/>' for name in names
    )
    image = '<Image name="image" value="$image"/>'
    return (
        f'<View>{image}<RectangleLabels name="label" toName="image">{tags}</RectangleLabels></View>'
    )


def history(*configs):
    """The table after each config in turn. The n-th change comes just after the time "n"."""
    table = classes_of(parse(config(*configs[0])))
    for time, names in enumerate(configs[1:], start=1):
        table = table.following(parse(config(*names)), str(time))
    return table


def labels(table, *others):
    """What a cat in each project, boxed at the time "1", and these other tasks now hold."""
    found = read(
        task(1, annotation(rectangle("cat"), updated_at="1")),
        task(2),
        *others,
        work_task(9, Ask(Kind.BOXES, 2), annotation(*work_box(0), updated_at="1")),
        classes=table,
        config=config(*(each.title for each in table.current)),
    )
    titles = dict(enumerate(each.title for each in table.current))
    held = [
        ([titles.get(box.label) for box in each.drawn], [titles[i] for i in each.unknown])
        for _, each in sorted(found.labels.items())
    ]
    assert held[0] == held[1]
    return held[0] if not others else held[2:]


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        ([("dog", "cat")], (["cat"], [])),
        ([("puss", "dog")], (["puss"], [])),
        ([("puss", "dog"), ("kitty", "dog")], (["kitty"], [])),
        ([("puss", "dog"), ("puss", "dog", "cat")], (["puss"], ["cat"])),  # the name is used anew
        ([("cat", "dog", "ant")], (["cat"], ["ant"])),
        ([("dog",)], ([None], [])),
        ([("dog",), ("dog", "cat")], (["cat"], [])),
        ([("dog", "puss")], ([None], ["puss"])),  # a rename, or a replacement?
    ],
)
def test_answers_follow_their_class(configs, expected):
    assert labels(history(("cat", "dog"), *configs)) == expected


def test_the_admin_settles_what_askbox_cannot_tell():
    unclear, guessed = (history(("cat", "dog"), now) for now in [("dog", "puss"), ("puss", "dog")])
    assert labels(unclear.renamed("cat", "puss")) == (["puss"], [])
    assert labels(unclear.without("cat")) == labels(guessed.without("cat")) == ([], ["puss"])
    assert (
        guessed.current[0].renamed_at and not guessed.renamed("cat", "puss").current[0].renamed_at
    )

    assert unclear.renamed("cat", "puss").categories == [(1, "dog"), (0, "puss")]

    since = work_task(8, Ask(Kind.BOXES, 3), annotation(*work_box(0), updated_at="2"))
    assert labels(guessed.without("cat"), task(3), since) == [(["puss"], [])]
    with pytest.raises(AskboxError, match="still a class"):
        unclear.without("dog")
    with pytest.raises(AskboxError, match="no class 'bird'"):
        unclear.renamed("cat", "bird")


def test_a_category_tells_a_rename_for_certain():
    table = history(('"cat" category="7"', "dog"), ("dog", "ant", '"puss" category="7"'))
    assert (table.keys, table.categories[2]) == (["dog", "ant", "cat"], (7, "puss"))
    assert not table.missing and not table.current[2].renamed_at


def test_a_class_that_someone_used_was_there_before_askbox_noticed():
    table = history(("cat", "dog")).following(parse(config("cat", "dog", "ant")), "9")
    later = [
        task(3, annotation(rectangle("dog"), updated_at="2")),
        task(4, annotation(rectangle("ant"), updated_at="3")),
        task(5, annotation(rectangle("dog"), updated_at="4")),
    ]
    assert labels(table, *later) == [(["dog"], ["ant"]), (["ant"], []), (["dog"], [])]


@given(st.lists(NAMES, min_size=1, max_size=6))
def test_keys_and_ids_stay_distinct_and_stay_with_a_name(configs):
    table = history(*configs)
    assert [each.title for each in table.current] == configs[-1]
    assert len({*table.keys}) == len(dict(checked_categories(table))) == len(configs[-1])
    assert table.following(parse(config(*configs[-1])), "9") == table
    before = {
        each.title: (each.keys, each.id) for each in history(*configs[:-1] or configs).current
    }
    assert all(before.get(c.title, (c.keys, c.id)) == (c.keys, c.id) for c in table.current)


def test_ids_are_those_of_label_studio_and_a_new_class_shifts_none():
    assert history(("dog", "cat"), ("dog", "cat", "ant")).categories == [
        (1, "dog"),
        (0, "cat"),
        (2, "ant"),
    ]


@pytest.mark.parametrize(("second", "message"), [("1", "same category"), ("x", "whole number")])
def test_unusable_categories_are_refused(second, message):
    with pytest.raises(AskboxError, match=message):
        checked_categories(history(('"cat" category="1"', f'"dog" category="{second}"')))


@given(
    st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from(["", *"abcd"]), NAMES), max_size=6)
)
def test_no_sequence_of_edits_and_admins_answers_gives_two_classes_one_key(steps):
    table = history("ab")
    for time, (old, new, names) in enumerate(steps, start=1):
        table = table.following(parse(config(*names)), str(time))
        with suppress(AskboxError):
            table = table.renamed(old, new) if new else table.without(old)
        assert len({*table.keys}) == len(dict(checked_categories(table))) == len(names)


def test_a_removed_name_that_returns_is_a_new_class():
    table = history(("cat", "dog"), ("bird", "dog")).without("cat")
    table = table.following(parse(config("bird", "dog", "cat")), "2")
    assert labels(table) == ([], ["bird", "cat"])


ADDED = history(("cat", "dog"), ("cat", "dog", "ant"))


def read_added(*tasks):
    return read(*tasks, classes=ADDED, config=config("cat", "dog", "ant"))


def test_an_editor_that_was_opened_before_a_class_was_added_has_not_looked_for_it():
    def unknown(*hidden):
        given = annotation(*work_box(0), *hidden, updated_at="5", lead_time=3)
        return read_added(task(1), work_task(9, Ask(Kind.BOXES, 1), given)).labels[1].unknown

    assert (unknown(), unknown(*reload_guard.prediction(replace(WORK, generation=1)))) == ((2,), ())


def test_an_edit_of_an_old_annotation_keeps_the_boxes_of_a_new_class():
    edited = task(1, annotation(rectangle("dog"), created_at="1", updated_at="9"))
    assert read_added(edited).labels[1].unknown == (2,)
    ant = boxes.rectangle(
        Box((0.6, 0.6, 0.9, 0.9), 2),
        "ant",
        work_interface(read_interface(parse(config("cat", "dog", "ant"))), ADDED.keys),
    )
    given = annotation(*work_box(0), *ant, updated_at="5")
    found = read_added(edited, work_task(9, Ask(Kind.BOXES, 1), given, created_at="2"))
    assert ([box.label for box in found.labels[1].drawn], found.labels[1].unknown) == ([1, 2], ())
    assert found.corrected == {1} and not read_added(edited).corrected
