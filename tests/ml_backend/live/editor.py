"""Label Studio's editor in Chromium, worked with the mouse and the keyboard."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from askbox.core.answers import Kind

SCREENSHOTS = Path(__file__).parents[3] / "screenshots"
SHOWN_IMAGE = "Htx.annotationStore.selected?.objects.find(tag => tag.containerRef?.offsetParent)"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def open_editor(local, person):
    person.project.reload()
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=90_000)
        # Label Studio's pages load outside scripts, and its tips make the server call out.
        page.route(
            lambda url: not url.startswith(local.url) or "heidi-tips" in url, lambda r: r.abort()
        )
        page.goto(f"{local.url}/user/login/")
        page.fill("#email", local.login.email)
        page.fill("#password", local.login.password)
        page.click("button[type=submit]")
        editor = Editor(page, person)
        try:
            page.goto(f"{local.url}/projects/{person.project.id}/data")
            editor.opening(page.get_by_role("button", name="Label All Tasks").click)
            if person.project.fields["show_instruction"]:
                expect(page.get_by_text("half is cut off")).to_be_visible()
                expect(page.locator(".askbox-box-0")).to_have_css("border-top-width", "2px")
                editor.screenshot("instructions")
                page.keyboard.press("Escape")
                expect(page.get_by_text("half is cut off")).to_be_hidden()
            yield editor
        except BaseException:
            editor.screenshot("failure")
            raise
        finally:
            browser.close()


class Editor:
    def __init__(self, page, person):
        self.page, self.person = page, person
        self.served = self.selected = None

    def opening(self, action):
        """Does something that makes the editor fetch its next task, and waits until that shows."""
        with self.page.expect_response(lambda response: "id=next_task" in response.url) as fetched:
            action()
        self.served = self.person.read(fetched.value.json()) if fetched.value.ok else None
        self.selected = 0  # the class, in a click task
        if self.served:
            self.page.wait_for_function(
                "id => window.Htx?.task?.id === id && !Htx.isLoading && !Htx.isSubmitting"
                f" && {SHOWN_IMAGE}?.imageIsLoaded",
                arg=self.served.task,
            )
            expect(self.picture).to_have_count(1)
            self.page.wait_for_timeout(500)  # the canvas lays itself out after the image loads

    @property
    def picture(self):
        return self.page.locator(".konvajs-content:visible")

    @property
    def text(self):
        return self.page.locator(".lsf-main-view__annotation").inner_text()

    def screenshot(self, name):
        self.page.wait_for_timeout(400)  # for animations
        self.page.screenshot(path=SCREENSHOTS / f"{name}.png")

    def at(self, x, y):
        frame = self.picture.bounding_box()
        size = self.page.evaluate(f"{SHOWN_IMAGE}.canvasSize")  # the frame is wider than the image
        return frame["x"] + x * size["width"], frame["y"] + y * size["height"]

    def shows_all_of_the_picture(self):
        bottom = self.page.locator(".lsf-bottombar").bounding_box()["y"]
        return self.at(1, 1)[1] <= bottom + 1

    def delete_all_regions(self):
        self.page.evaluate("Htx.annotationStore.selected.deleteAllRegions()")
        self.selected = None

    def fill_in(self):
        """Enters the simulated annotator's answer. Pre-drawn boxes stay only if all are right."""
        page, ask = self.page, self.served.ask
        answers = self.person.answers(self.served)
        answer = answers[0]
        if ask.tiles:
            for place in (place for place, each in enumerate(answers) if each.denied):
                page.mouse.click(*self.at((place % 4 + 0.5) / 4, (place // 4 + 0.5) / 3))
        elif ask.kind is Kind.YES_NO:
            page.keyboard.press("y" if answer.boxes else "n")
        elif ask.kind is Kind.CLASS:
            page.keyboard.press(str(answer.boxes[0].label + 1) if answer.boxes else "0")
        elif ask.kind is Kind.CLICKS:
            for click in sorted(answer.clicks, key=lambda click: click.label):
                if click.label != self.selected:
                    page.keyboard.press(str(click.label + 1))
                    self.selected = click.label
                page.mouse.click(*self.at(*click.xy))
                page.wait_for_timeout(350)  # or two clicks would make a double click
        elif not len(ask.boxes) == answer.accepted == len(answer.boxes):
            self.delete_all_regions()
            for box in answer.boxes:
                page.keyboard.press(str(box.label + 1))
                page.mouse.move(*self.at(*box.xyxy[:2]))
                page.mouse.down()
                page.mouse.move(*self.at(*box.xyxy[2:]), steps=4)
                page.mouse.up()
                page.wait_for_timeout(350)
        return answers

    def submit(self):
        def press():
            def is_submit(response):
                return response.request.method == "POST" and "/annotations" in response.url

            with self.page.expect_response(is_submit) as stored:
                self.page.keyboard.press("ControlOrMeta+Enter")
            assert stored.value.ok, stored.value.text()

        self.opening(press)
