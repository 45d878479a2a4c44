"""Label Studio's editor in Chromium, worked with the mouse and the keyboard."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from askbox.core.answers import Kind
from askbox.label_config.label_stream import stream_path

SCREENSHOTS = Path(__file__).parents[3] / "screenshots"
SHOWN_IMAGE = "Htx.annotationStore.selected?.objects.find(tag => tag.containerRef?.offsetParent)"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# Label Studio's pages load outside scripts. Playwright's routes would turn the cache off.
LOOPBACK_ONLY = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
WINDOWS = [(1024, 700), (1280, 600), (1920, 1080)]

# The picture is on its canvas, and the canvas has taken the size of its place.
IS_DRAWN = f"""() => {{
    const image = {SHOWN_IMAGE};
    const place = image?.containerRef;
    return image?.imageIsLoaded && image.stageRef?.findOne("Image") !== undefined
        && image.stageRef.width() === place.offsetWidth
        && image.stageRef.height() === place.offsetHeight;
}}"""


@contextmanager
def signed_in(local, window=WINDOWS[0]):
    """A browser page of the admin's."""
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET + LOOPBACK_ONLY)
        page = browser.new_page(viewport={"width": window[0], "height": window[1]})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=90_000)
        devtools = page.context.new_cdp_session(page)
        devtools.send("Network.enable")
        devtools.send("Network.setBlockedURLs", {"urls": ["*heidi-tips*"]})  # the server calls out
        form = f"{local.url}/user/login/"
        page.request.get(form)
        token = next(c["value"] for c in page.context.cookies() if c["name"] == "csrftoken")
        login = {"email": local.login.email, "password": local.login.password}
        page.request.post(form, form={**login, "csrfmiddlewaretoken": token}, max_redirects=0)
        try:
            yield page
        except BaseException:
            page.screenshot(path=SCREENSHOTS / "failure.png")
            raise
        finally:
            browser.close()


@contextmanager
def open_editor(local, person, project_id=None, window=WINDOWS[0]):
    """The label stream of a project; by default, of the person's."""
    person.project.reload()
    with signed_in(local, window) as page:
        editor = Editor(page, person)
        editor.open_stream(local, project_id or person.stream)
        yield editor


class Editor:
    """`person.read` turns each task that the editor fetches into `served`."""

    def __init__(self, page, person):
        self.page, self.person = page, person
        self.served = None

    def open_stream(self, local, project_id):
        self.opening(lambda: self.page.goto(f"{local.url}/{stream_path(project_id)}"))

    def opening(self, action, wait_for_picture=True):
        """Does something that makes the editor fetch its next task, and waits until that shows."""
        with self.page.expect_response(lambda response: "id=next_task" in response.url) as fetched:
            action()
        task = fetched.value.json() if fetched.value.ok else None
        self.served = task and self.person.read(task)
        if task:
            self.wait_for_task(task["id"])
            if wait_for_picture:
                self.wait_for_picture()

    def wait_for_task(self, task_id):
        self.page.wait_for_function(
            f"id => window.Htx?.task?.id === id && !Htx.isLoading && !Htx.isSubmitting"
            f" && !!{SHOWN_IMAGE}",
            arg=task_id,
        )

    def wait_for_picture(self):
        self.page.wait_for_function(IS_DRAWN)

    def resize(self, window):
        self.page.set_viewport_size({"width": window[0], "height": window[1]})

    @property
    def picture(self):
        return self.page.locator(".konvajs-content:visible").first

    @property
    def text(self):
        return self.page.locator(".lsf-main-view__annotation").inner_text()

    def screenshot(self, name):
        self.page.screenshot(path=SCREENSHOTS / f"{name}.png", animations="disabled")

    def at(self, x, y):
        frame = self.picture.bounding_box()
        size = self.page.evaluate(f"{SHOWN_IMAGE}.canvasSize")  # the frame is wider than the image
        return frame["x"] + x * size["width"], frame["y"] + y * size["height"]

    def shows_all_of_the_picture(self):
        """Its far corner is in the window, and under no bar or panel."""
        x, y = self.at(1, 1)
        return self.page.evaluate(
            "([x, y]) => !!document.elementFromPoint(x, y)?.closest('.lsf-main-view__annotation')",
            [x - 2, y - 2],
        )

    def delete_all_regions(self):
        self.page.evaluate("Htx.annotationStore.selected.deleteAllRegions()")

    def pick(self, label):
        """Presses the class's number, unless it is selected: that would deselect it."""
        button = self.page.locator(".askbox-picker .lsf-label:visible").nth(label)
        if "lsf-label_selected" not in button.get_attribute("class"):
            self.page.keyboard.press(str(label + 1))
        expect(button).to_contain_class("lsf-label_selected")

    def click(self, x, y):
        self.page.mouse.click(*self.at(x, y))

    def draw(self, xyxy):
        mouse = self.page.mouse
        start, end = self.at(*xyxy[:2]), self.at(*xyxy[2:])
        mouse.move(*start)
        mouse.down()
        mouse.move(*end, steps=3)
        mouse.up()

    def fill_in(self):
        """Enters the simulated annotator's answer. Pre-drawn boxes stay only if all are right."""
        page, ask = self.page, self.served.ask
        answers = self.person.answers(self.served)
        answer = answers[0]
        if ask.tiles:
            for place in (place for place, each in enumerate(answers) if each.denied):
                self.click((place % 4 + 0.5) / 4, (place // 4 + 0.5) / 3)
        elif ask.kind is Kind.YES_NO:
            page.keyboard.press("y" if answer.boxes else "n")
        elif ask.kind is Kind.CLASS:
            page.keyboard.press(str(answer.boxes[0].label + 1) if answer.boxes else "0")
        elif ask.kind is Kind.CLICKS:
            for click in sorted(answer.clicks, key=lambda click: click.label):
                self.pick(click.label)
                self.click(*click.xy)
        elif not len(ask.boxes) == answer.accepted == len(answer.boxes):
            self.delete_all_regions()
            for box in answer.boxes:
                self.pick(box.label)
                self.draw(box.xyxy)
        return answers

    def submit(self, wait_for_picture=True):
        """Returns the stored annotation."""

        def is_submit(response):
            return response.request.method == "POST" and "/annotations" in response.url

        stored = []

        def press():
            with self.page.expect_response(is_submit) as reply:
                self.page.keyboard.press("ControlOrMeta+Enter")
            assert reply.value.ok, reply.value.text()
            stored.append(reply.value.json())

        self.opening(press, wait_for_picture)
        return stored[0]

    def refused_submit(self):
        """Presses Submit, and returns the editor's complaint after closing it."""
        self.page.keyboard.press("ControlOrMeta+Enter")
        dialog = self.page.locator(".ant-modal-confirm:visible")
        complaint = dialog.inner_text()
        dialog.get_by_role("button").click()
        expect(dialog).to_have_count(0)
        return complaint
