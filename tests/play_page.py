"""The play page in Chromium, used as a person would: with a pointer and the keyboard."""

import contextlib

import gymnasium as gym
from live_server import running

from sketchenv.runs.folder import RunFolder
from sketchenv.serve.play import human_run, play_app


def twin_of(env_id, task=0, **options):
    (env := gym.make(env_id, split="test", **options).unwrapped).reset(options={"task": task})
    return env


def calls_in(folder, env_id, task=0):
    return [step.action for step in RunFolder(folder).episode(env_id, task).steps]


class Person:
    """Places are (x, y) in shares of the page's picture with the index `picture`."""

    def __init__(self, page):
        self.page, self.picture = page, -1

    def wait(self):
        self.page.wait_for_selector("body[aria-busy=false]")

    def on_screen(self, place):
        (picture := self.page.locator(".frame img").nth(self.picture)).scroll_into_view_if_needed()
        box = picture.bounding_box()
        return box["x"] + place[0] * box["width"], box["y"] + place[1] * box["height"]

    def drag(self, first, *later):
        self.page.mouse.move(*self.on_screen(first))
        self.page.mouse.down()
        for place in later:
            self.page.mouse.move(*self.on_screen(place))
        self.page.mouse.up()

    def swipe(self, first, *later):
        fingers = self.page.context.new_cdp_session(self.page)
        for kind, place in [("touchStart", first), *(("touchMove", place) for place in later)]:
            x, y = self.on_screen(place)
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        fingers.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.wait()

    def fill(self, **fields):
        for name, text in fields.items():
            self.page.get_by_label(name, exact=True).fill(text)

    def text(self, selector="main"):
        return self.page.inner_text(selector)


@contextlib.contextmanager
def visiting(browser, url, **device):
    """Fails on any error in the page, and on any request that leaves the server."""
    page, problems = browser.new_page(**{"viewport": {"width": 1280, "height": 800}, **device}), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((url.partition("#")[0], "data:")) or problems.append(sent.url))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(url)
    (person := Person(page)).wait()
    yield person
    page.close()
    assert not problems


@contextlib.contextmanager
def playing(browser, out, env_id, options=None, limit=1, chat=None, **device):
    settings = human_run(env_id, options or {}, chat or {}, "", limit, [])
    with (
        play_app(RunFolder(out), settings, True) as app,
        running(app) as url,
        visiting(browser, url, **device) as person,
    ):
        yield person
