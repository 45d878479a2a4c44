"""What annotators see in a work project, and what their clicks and keys store. No model is needed.

Each step follows the last at once, as a quick person's would.
"""

import json
from contextlib import contextmanager

import httpx
import pytest
from label_studio_sdk import LabelStudio
from playwright.sync_api import expect

from askbox.core.answers import Ask, Box, Kind
from askbox.label_config.user_config import new_config
from askbox.label_config.work_config import filled
from askbox.ml_backend.studio.client import Studio
from askbox.questions.boxes import clicked_points, suggestion
from askbox.questions.grid import TILE_KEYS
from tests.ml_backend.live.editor import WINDOWS, Editor, signed_in
from tests.ml_backend.live.servers import http_server
from tests.ml_backend.live.work_project import VERSION, WorkProject
from tests.questions import old_answers

KEYS = ["key-0", "key-1", "key-2"]
INTERNAL = ("askbox", "key-", "yes_no", "undefined")
LEFT, MIDDLE, RIGHT = [(x, 0.6, x + 0.2, 0.9) for x in (0.05, 0.4, 0.75)]

THEIRS = """
<View>
  <Header value="Survey of $place"/>
  <Filter name="find" toName="kind" minlength="1" placeholder="Their search"/>
  <Labels name="kind" toName="photo" choice="multiple">
    <Label value="cat" selected="true"/><Label value="dog" alias="D"/>
  </Labels>
  <Rectangle name="shape" toName="photo"/>
  <Choices name="breed" toName="photo" perRegion="true" required="true" whenLabelValue="D"
           requiredMessage="Which breed?" showInline="true">
    <Choice value="pug"/><Choice value="collie"/>
  </Choices>
  <Image name="photo" value="$photo.url"/>
  <Collapse><Panel value="Weather" open="true">
    <Choices name="sky" toName="photo" required="true" requiredMessage="Which sky?">
      <Choice value="clear"/><Choice value="cloudy"/>
    </Choices>
  </Panel></Collapse>
  <Text name="note" value="$note"/>
  <Image name="overview" value="$overview" maxWidth="120px"/>
</View>
"""


@pytest.fixture(scope="module")
def page(open_server):
    with signed_in(open_server) as page:
        yield page


@pytest.fixture
def make_project(open_server, shapes, page):
    studio = Studio(LabelStudio(base_url=open_server.url, api_key=open_server.login.token))
    made = []

    def make(*arguments, **options):
        made.append(WorkProject(open_server, studio, shapes, *arguments, **options))
        return made[-1]

    Editor(page, None).resize(WINDOWS[0])
    yield make
    page.evaluate("localStorage.clear()")
    page.goto("about:blank")
    for project in made:
        studio.call("DELETE", f"projects/{project.id}/")


@pytest.fixture
def slow_images(page):
    """Gives a block during which no image arrives.

    The route stays for the whole test, since adding one can stall a request that is under way.
    """
    blocks = []

    @contextmanager
    def block():
        blocks.append([])
        yield
        for route in blocks.pop():
            route.continue_()

    def handle(route):
        return blocks[0].append(route) if blocks else route.continue_()

    page.route("**/data/local-files/**", handle)
    yield block
    page.unroute_all(behavior="ignoreErrors")


def check_page(editor, prompt):
    assert prompt in editor.text
    assert not [word for word in INTERNAL if word in editor.text]
    assert editor.shows_all_of_the_picture()


def asks_for_a_class(editor):
    return editor.page.get_by_text("Pick a class", exact=True).locator("visible=true")


def labels_of(project, annotation):
    (labels,) = old_answers.marked(project.answers(annotation))
    return labels


def grid_of(shapes, tiles):
    found = [(image, box) for image, boxes in shapes.objects.items() for box in boxes][:tiles]
    asks = tuple(Ask(Kind.YES_NO, image, (Box(box.xyxy, 0),)) for image, box in found)
    return Ask(Kind.YES_NO, 1, tiles=asks)


def check_tiles(editor, count):
    """Each tile's click area lies on its picture, and no panel or bar covers it."""
    tiles = editor.page.locator(".askbox-tile:visible")
    assert tiles.count() == count
    found = tiles.evaluate_all(
        """tiles => tiles.map(tile => {
            const area = tile.querySelector(".askbox-wrong label");
            const {left, top, right, bottom} = area.getBoundingClientRect();
            const isOnTop = tile.contains(document.elementFromPoint(right - 30, bottom - 3));
            return [left, top, right, bottom, isOnTop, tile.querySelector(".askbox-key").innerText];
        })"""
    )
    (x0, y0), (x1, y1) = editor.at(0, 0), editor.at(1, 1)
    width, height = (x1 - x0) / 4, (y1 - y0) / 3
    for place, (*area, is_on_top, key) in enumerate(found):
        left, top = x0 + place % 4 * width, y0 + place // 4 * height
        assert area == pytest.approx([left, top, left + width, top + height], abs=2)
        assert (is_on_top, key) == (True, TILE_KEYS[place])


def test_every_template_in_every_window(make_project, page, shapes):
    project = make_project(new_config(shapes.classes), KEYS)
    box = shapes.objects[1][0]
    for kind, tiles in [(Kind.YES_NO, 12), (Kind.CLASS, 12), (Kind.CLASS, 11)]:
        project.add(
            Ask(Kind.BOXES, 2, (Box((0.1, 0.1, 0.3, 0.3), 2, 0.8),)),
            Ask(Kind.CLICKS, 3),
            grid_of(shapes, tiles),
            Ask(kind, 1, (box,), shortlist=(0, 1, 2) * (kind is Kind.CLASS)),
        )
    formats = project.studio.call("GET", f"projects/{project.id}/export/formats")
    offered = {each["name"] for each in formats if not each.get("disabled")}
    assert offered == {"JSON", "JSON_MIN", "CSV", "TSV"}

    editor = project.open(page)
    expect(page.get_by_text("half is cut off")).to_have_count(0)
    for window, following in zip(WINDOWS, [*WINDOWS[1:], WINDOWS[0]], strict=True):
        check_page(editor, "Pick a class, then box every circle, square and triangle")
        expect(asks_for_a_class(editor)).to_have_count(1)
        expect(page.locator(".lsf-outliner-item")).to_contain_text("triangle")
        page.keyboard.press("2")
        editor.draw(LEFT)
        editor.draw(RIGHT)
        editor.screenshot(f"boxes-{window[0]}")
        (drawn,) = project.answers(editor.submit())
        assert ([box.label for box in drawn.boxes], drawn.accepted) == ([2, 1, 1], 1)
        assert drawn.boxes[2].xyxy == pytest.approx(RIGHT, abs=0.01)

        page.keyboard.press("3")
        editor.click(0.2, 0.2)
        editor.click(0.9, 0.95)
        check_page(editor, "Click once on the centre")
        editor.screenshot(f"clicks-{window[0]}")
        (clicked,) = project.answers(editor.submit())
        assert [click.label for click in clicked.clicks] == [2, 2]
        assert clicked.clicks[1].xy == pytest.approx((0.9, 0.95), abs=0.01)

        editor.click(0.875, 0.5)
        page.keyboard.press("a")
        page.locator(".askbox-unsure label").nth(1).click()
        check_page(editor, "does not fit one circle")
        check_tiles(editor, len(editor.served.tiles))
        editor.screenshot(f"grid-{window[0]}")
        _check_enlarging(editor, place=6)
        verdicts = [each and bool(each.boxes) for each in project.answers(editor.submit())]
        assert {i: v for i, v in enumerate(verdicts) if not v} == {1: None, 7: False, 8: False}

        is_yes_no = editor.served.kind is Kind.YES_NO
        check_page(editor, "Does the box fit one" if is_yes_no else "Which object does the box fit")
        page.keyboard.press("y" if is_yes_no else "3")
        editor.screenshot(f"question-{window[0]}")
        editor.resize(following)
        assert labels_of(project, editor.submit()) == [box.label if is_yes_no else 2]


def _check_enlarging(editor, place):
    frame = editor.page.locator(".askbox-grid").bounding_box()
    editor.page.locator(f".askbox-enlarge-{place}").hover()
    expect(editor.page.locator(".askbox-tiles")).to_have_css("opacity", "0")
    picture = editor.picture.bounding_box()
    centre = (
        picture["x"] + (place % 4 + 0.5) / 4 * picture["width"],
        picture["y"] + (place // 4 + 0.5) / 3 * picture["height"],
    )
    assert picture["height"] / 3 == pytest.approx(frame["height"], abs=3)
    assert centre == pytest.approx(
        (frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2), abs=4
    )


def test_slips_store_no_wrong_class_and_no_extra_object(make_project, page, shapes, slow_images):
    project = make_project(new_config(shapes.classes), KEYS)
    project.add(Ask(Kind.CLICKS, 1), Ask(Kind.CLICKS, 2))
    project.add(Ask(Kind.BOXES, 3), predicted=False)
    editor = project.open(page)
    selected = page.get_by_text("A point is selected")

    def go_on(key, label):
        page.keyboard.press(key)
        expect(selected).to_be_hidden()
        editor.pick(label)

    editor.pick(0)
    page.mouse.dblclick(*editor.at(0.2, 0.2))
    go_on("Escape", 0)
    page.mouse.dblclick(*editor.at(0.5, 0.2), delay=60)  # slow enough to select its point
    expect(selected).to_be_visible()
    go_on("Escape", 2)
    editor.click(0.5, 0.8)
    page.locator(".lsf-outliner-item", has_text="triangle").click()
    expect(selected).to_be_visible()
    go_on("Backspace", 1)
    editor.click(0.8, 0.2)
    expect(page.locator(".lsf-outliner-item").last).to_contain_text("square")
    with slow_images():
        assert labels_of(project, editor.submit(wait_for_picture=False)) == [0, 0, 1]
        page.keyboard.press("2")
    editor.wait_for_picture()

    def click(xyxy):
        editor.click(*xyxy[:2])

    for mark in (click, editor.draw):
        mark(LEFT)  # with the class that was picked while the image loaded
        mark(MIDDLE)
        page.keyboard.press("ControlOrMeta+z")
        expect(asks_for_a_class(editor)).to_have_count(1)
        mark(MIDDLE)
        page.keyboard.press("3")
        page.keyboard.press("3")
        mark(RIGHT)
        for key in "13":
            assert "has no class" in editor.refused_submit()
            page.keyboard.press(key)
        with slow_images():
            annotation = editor.submit(wait_for_picture=False)
            page.keyboard.press("2")
        assert labels_of(project, annotation) == [1, 0, 2]
        if editor.served:
            editor.wait_for_picture()


def test_the_users_other_tags_work_in_box_tasks_and_block_no_other(make_project, page, shapes):
    def source(url):
        return {"photo": {"url": url}, "overview": url, "place": "the park", "note": "At noon."}

    project = make_project(THEIRS, KEYS[:2], source)
    project.add(Ask(Kind.BOXES, 1), Ask(Kind.CLICKS, 2), grid_of(shapes, 3))
    editor = project.open(page)
    check_page(editor, "Survey of the park")
    assert "At noon." in editor.text
    expect(page.locator(".konvajs-content:visible")).to_have_count(2)
    page.keyboard.press("1")
    editor.draw(LEFT)
    page.get_by_placeholder("Their search").fill("do")
    expect(page.locator(".lsf-label:visible")).to_have_count(1)
    page.locator(".lsf-label:visible").click()
    page.get_by_placeholder("Their search").blur()
    editor.draw(RIGHT)
    assert "Which breed?" in editor.refused_submit()
    page.keyboard.press("4")  # as in the user's own project
    assert "Which sky?" in editor.refused_submit()
    page.keyboard.press("5")
    editor.screenshot("their-tags")
    annotation = editor.submit()
    assert labels_of(project, annotation) == [0, 1]
    chosen = {
        r["from_name"]: r["value"]["choices"]
        for r in annotation["result"]
        if r["type"] == "choices"
    }
    assert chosen == {"breed": ["collie"], "sky": ["clear"]}

    assert "Survey" not in editor.text
    page.keyboard.press("2")
    editor.click(0.5, 0.5)
    assert labels_of(project, editor.submit()) == [1]
    assert old_answers.marked(project.answers(editor.submit())) == [[0]] * 3


def test_forty_classes_with_odd_names(make_project, page, shapes):
    odd = ['<b>"R&D"</b>', "US$5 bill", "salt, pepper", "true", "猫", "renamed"]
    titles = [*odd, *(f"species {number}" for number in range(6, 40))]
    config = new_config([title.replace("$", "DOLLAR") for title in titles]).replace("DOLLAR", "$")
    keys = [*titles[:5], "old name", "renamed", *titles[7:]]  # one class's key is another's title
    project = make_project(config, keys)
    question = Ask(Kind.CLASS, 1, shapes.objects[1][:1], shortlist=(0, 1, 2, 3, 4, 39))
    predrawn = tuple(Box((i / 8, 0.1, i / 8 + 0.1, 0.3), i) for i in range(7))
    project.add(question, question, Ask(Kind.CLICKS, 2), Ask(Kind.BOXES, 3, predrawn))
    editor = project.open(page)

    def shown(text):
        return text.replace("\N{WORD JOINER}", "")

    check_page(editor, "Which object does the box fit")
    assert all(shown(editor.text).count(title) == 2 for title in odd[:5])
    page.keyboard.press("6")
    editor.screenshot("many-classes")
    editor.resize(WINDOWS[1])
    assert labels_of(project, editor.submit()) == [39]
    page.locator(".lsf-choice:visible", has_text="species 37").locator("label").click()
    assert labels_of(project, editor.submit()) == [37]

    for label in range(7):
        page.keyboard.press(str(label + 1))
        editor.click(0.1 + label / 8, 0.5)
    page.locator("input[placeholder='Find a class']:visible").fill("species 38")
    page.locator(".lsf-label:visible").click()
    editor.click(0.5, 0.8)
    check_page(editor, "Click once on the centre of every object")
    editor.screenshot("many-clicks")
    assert labels_of(project, editor.submit()) == [*range(7), 38]

    check_page(editor, "box every object")
    editor.screenshot("many-boxes")
    listed = page.locator(".lsf-outliner-item__title").all_inner_texts()
    assert listed and [shown(text) for text in listed] == titles[: len(listed)]
    assert labels_of(project, editor.submit()) == [*range(7)]


def test_one_class_needs_no_pick_and_the_link_ignores_saved_tabs(make_project, page):
    project = make_project(new_config(["circle"]), KEYS[:1])
    project.add(Ask(Kind.CLICKS, 1), Ask(Kind.BOXES, 2))
    project.add(Ask(Kind.BOXES, 3), predicted=False)
    first = next(task for task, ask in project.asks.items() if ask.kind is Kind.CLICKS)
    hidden = {"filter": "filter:tasks:id", "operator": "not_equal", "type": "Number"}
    filters = {"conjunction": "and", "items": [{**hidden, "value": first}]}
    tab = {"project": project.id, "data": {"ordering": ["tasks:id"], "filters": filters}}
    project.studio.call("POST", "dm/views/", tab)
    page.goto(f"{project.local.url}/projects/{project.id}/data")
    editor = Editor(page, project)
    page.get_by_role("button", name="Toggle open").click()
    editor.opening(page.get_by_text("Label Tasks As Displayed").click)
    assert editor.served.image == 2
    editor.draw(LEFT)
    assert labels_of(project, editor.submit()) == [0]

    editor = project.open(page)
    assert editor.served.image == 1
    check_page(editor, "Click once on the centre of every circle.")
    editor.click(0.2, 0.2)
    editor.click(0.7, 0.2)
    page.get_by_role("button", name="Instructions").click()
    expect(page.locator(".askbox-box-0")).to_have_css("border-top-color", "rgb(255, 230, 0)")
    editor.screenshot("instructions")
    page.keyboard.press("Escape")
    assert labels_of(project, editor.submit()) == [0, 0]
    expect(page.get_by_text("half is cut off")).to_have_count(0)


def test_auto_annotation_keeps_the_class_and_every_box(make_project, page, shapes):
    project = make_project(new_config(shapes.classes), KEYS)

    def backend(request):
        """A stand-in that answers each point with a square around it."""
        context = json.loads(request.content or "{}").get("params", {}).get("context")
        points = clicked_points(context["result"], project.interface) if context else {}
        result = []
        for name, click in points.items():
            x, y = click.xy
            box = Box((x - 0.05, y - 0.05, x + 0.05, y + 0.05), click.label)
            result += suggestion(box, name, project.interface)
        return httpx.Response(200, json={"model_version": VERSION, "results": [{"result": result}]})

    def click(x, regions):
        with page.expect_response(lambda response: "interactive-annotating" in response.url):
            editor.click(x, 0.2)
        page.wait_for_function("!Htx.awaitingSuggestions")
        assert page.evaluate("Htx.annotationStore.selected.regionStore.regions.length") == regions

    def switch_on(name):
        page.get_by_text(name).click()
        expect(page.locator("input:focus")).to_have_count(0)  # or it would swallow the class keys

    with http_server(backend) as url:
        body = {"project": project.id, "url": url, "title": "stand-in", "is_interactive": True}
        project.studio.call("POST", "ml/", body)
        project.add(Ask(Kind.BOXES, 1))
        editor = project.open(page)
        switch_on("Auto-Annotation")
        page.keyboard.press("2")
        editor.draw(LEFT)
        page.keyboard.press("m")
        click(0.1, regions=2)
        click(0.3, regions=3)  # before the first is accepted
        page.get_by_test_id("bottombar-accept-suggestions-button").click()
        switch_on("Auto-Accept Suggestions")
        editor.pick(2)
        page.keyboard.press("m")
        click(0.5, regions=4)
        page.keyboard.press("r")
        editor.draw(RIGHT)
        page.keyboard.press("m")
        click(0.7, regions=6)
        editor.screenshot("auto-annotation")
        annotation = editor.submit()
    assert labels_of(project, annotation) == [1, 1, 1, 2, 2, 2]
    assert {item["type"] for item in annotation["result"]} == {"rectangle", "labels"}


def test_answers_of_0_2_0_reopen_and_read_back_the_same(make_project, page):
    project = make_project(new_config(old_answers.CLASSES))
    tasks = []
    for old in old_answers.TASKS:
        marker = old["data"].get("askbox", {})
        shown = marker and old["data"]["image"], marker.get("prompt", ""), marker.get("titles", [])
        data = filled(project.source_of(1), *shown, project.interface)
        tasks.append({"data": data, "annotations": [{"result": old["result"]}]})
    ids = project.import_tasks(tasks)
    project.asks.update(zip(ids, old_answers.ASKS, strict=True))
    editor = Editor(page, project)
    page.goto(f"{project.local.url}/projects/{project.id}/data?task={ids[0]}")
    editor.resize(WINDOWS[2])
    prompts = ["Click once", "Does the box fit one circle", "Which object", "does not fit one"]
    for task, prompt, entered in zip(ids, prompts, old_answers.ENTERED, strict=True):
        if task != ids[0]:
            page.locator(".lsf-table-row").nth(ids.index(task)).click()
        editor.wait_for_task(task)
        editor.wait_for_picture()
        check_page(editor, prompt)
        shown = page.evaluate("Htx.annotationStore.selected.serializeAnnotation()")
        (stored,) = project.studio.call("GET", f"tasks/{task}/annotations/")
        for annotation in (stored, {"task": task, "result": shown}):
            assert old_answers.marked(project.answers(annotation)) == entered
    check_tiles(editor, 12)
    expect(page.locator(".askbox-wrong input:checked")).to_have_count(2)
    editor.screenshot("old-grid")
