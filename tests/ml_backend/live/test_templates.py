"""Each template on a small screen, with one class and with eighty. No model is needed."""

from askbox.core.answers import Ask, Box, Kind
from askbox.label_config.templates import new_config
from askbox.ml_backend.service.publish import publish
from askbox.ml_backend.service.queue import Version
from tests.commands import askbox
from tests.ml_backend.live.editor import open_editor

INTERNAL = ("askbox", "$", "yes_no", "undefined")


def published(site, classes, make_asks):
    project = site.project(images=8, config=new_config(classes))
    askbox("connect", project.id)
    project.reload()
    publish(project, make_asks(list(project.work.urls)), Version(1))
    return project


def check_page(editor, prompt, screenshot):
    editor.screenshot(screenshot)
    assert prompt in editor.text
    assert not [word for word in INTERNAL if word in editor.text]
    assert editor.shows_all_of_the_picture()


def test_eighty_classes(site, shapes):
    classes = [*(f"species {number}" for number in range(77)), *shapes.classes]
    box = shapes.objects[1][0]

    def asks(images):
        question = Ask(Kind.CLASS, images[0], (box,), shortlist=(3, 40, 41, 77, 78, 79))
        return [question, question, Ask(Kind.CLICKS, images[1]), Ask(Kind.BOXES, images[2])]

    project = published(site, classes, asks)
    with open_editor(site.local, site.annotator(project)) as editor:
        page = editor.page
        page.keyboard.press("5")
        check_page(editor, "Which object does the box fit", "many-classes")
        editor.submit()
        page.locator(".lsf-choice:visible", has_text="species 70").locator("label").click()
        editor.submit()

        page.locator("input[placeholder='Find a class']:visible").fill("triangle")
        page.locator(".lsf-label:visible", has_text="triangle").click()
        page.mouse.click(*editor.at(0.5, 0.5))
        check_page(editor, "Click once on the centre of every object", "many-clicks")
        editor.submit()
        check_page(editor, "Box every object", "many-boxes")
    project.sync()
    labels = [each.label for a in project.work.answers for each in (*a.boxes, *a.clicks)]
    assert labels == [78, 70, 79]


def test_one_class_and_the_grid(site, shapes):
    tiles = [(i, Box(box.xyxy, 0)) for i in range(6) for box in shapes.objects[i + 1]][:13]

    def asks(images):
        return [
            *(Ask(Kind.YES_NO, images[i], (box,)) for i, box in tiles),
            Ask(Kind.CLICKS, images[7]),
        ]

    project = published(site, ["circle"], asks)
    with open_editor(site.local, site.annotator(project)) as editor:
        entered = editor.fill_in()
        check_page(editor, "does not fit one circle", "grid")
        editor.submit()
        entered += editor.fill_in()
        check_page(editor, "Does the box fit one circle", "yes-no")
        editor.submit()
        check_page(editor, "Click once on the centre of every circle.", "one-class")
    project.sync()
    outputs = [bool(answer.boxes) for answer in project.work.answers]
    assert outputs == [bool(answer.boxes) for answer in entered]
    assert (len(outputs), set(outputs)) == (13, {True, False})
    assert all(answer.seconds for answer in project.work.answers)
