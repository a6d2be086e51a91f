"""The report's episodes, in headless Chromium."""

import io
import re

import numpy as np
import pytest
from model_server import serving
from PIL import Image
from playwright.sync_api import expect
from report_page import canvas_of, open_tab, visit, watched_page

from sketchenv import ToolCall
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import write_report
from sketchenv.runs.folder import RunFolder

PAINT, MAZE, WALK = "Easel-Programmatic-v0", "Easel-SimpleMaze-v1", "VisuoThink-Navigation-v0"
OUTLINE, WRITE, ASK = "Easel-CircleOutline-v0", "Easel-Handwriting-v1", "Sketchpad-Connectivity-v0"
HOSTILE = '</script><script>window.hacked = 1</script><img src=x onerror="window.hacked = 1"><!--'


class Hostile:
    chat = True

    def reset(self, env, seed):
        self.env = env.unwrapped

    def act(self, messages):
        if self.env.task == 2:
            raise RuntimeError(HOSTILE)
        return HOSTILE + str(self.env.expert(effort=0.05))


class Misplacer:
    def reset(self, env, seed):
        self.env = env

    def act(self, observation):
        return int(min(set(np.flatnonzero(self.env.action_masks())) - set(self.env.expert_actions())))


class Undoer:
    def reset(self, env, seed):
        self.env, self.rng = env, np.random.default_rng(seed)

    def act(self, observation):
        return ToolCall("undo") if self.env.steps % 5 in (2, 3) else self.rng.random(13)


@pytest.fixture(scope="module")
def page(browser):
    with watched_page(browser) as page:
        yield page


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, target = tmp_path_factory.mktemp("runs"), ",".join([PAINT, OUTLINE, WRITE, MAZE, WALK, ASK])
    for agent in ("random", "blank"):
        evaluate(target, agent, folder / agent, limit=4, options={"budget": 6})
    write_report([folder])
    return folder


@pytest.fixture
def report(runs):
    return runs / "report.html"


def choose(page, agent, task):
    tiles = page.locator(f"#gallery h3:has-text('{agent}') + .tiles .tile")
    tiles.filter(has_text=f"task {task}").click()
    expect(page.locator("#title")).to_contain_text(f"task {task}")
    expect(page.locator(".side h4").first).to_contain_text(agent)


@pytest.mark.parametrize(
    ("env_id", "agent", "options"),
    [
        ("Easel-Natural-v0", "random", {"budget": 40, "size": [70, 101]}),
        ("Easel-Natural-v0", "expert", {"budget": 20, "size": 48}),
        (OUTLINE, "helpers:Undoer", {"budget": 20}),
        (OUTLINE, "random", {"budget": 8, "actions": "pen"}),
        ("VisuoThink-Tiling-v0", "shortcut", {}),
    ],
)
def test_every_frame_is_the_envs_own_to_the_pixel(tmp_path, page, monkeypatch, env_id, agent, options):
    monkeypatch.setattr("helpers.Undoer", Undoer, raising=False)
    evaluate(env_id, agent, tmp_path, limit=1, options=options)
    expect(visit(page, write_report([tmp_path])).locator("#viewer")).to_be_visible()
    frames = list(RunFolder(tmp_path).episode(env_id, 0).frames())
    for step in np.random.default_rng(0).permutation(len(frames)):
        page.locator("#slider").fill(str(step))
        assert np.array_equal(canvas_of(page), frames[step])


def test_text_from_a_run_stays_text(tmp_path, page, monkeypatch):
    monkeypatch.setattr("helpers.Hostile", Hostile, raising=False)
    evaluate(PAINT, "helpers:Hostile", tmp_path / "<b>talker", limit=3, options={"budget": 2})
    visit(page, write_report([tmp_path / "<b>talker"]))
    choose(page, "<b>talker", 1)
    assert page.locator(".reply").text_content() == RunFolder(tmp_path / "<b>talker").episode(PAINT, 1).steps[1].reply
    assert HOSTILE in page.locator(".failures").inner_text()
    assert (page.locator(".tile").count(), page.evaluate("window.hacked")) == (2, None)


def test_a_search_shows_its_tree_vote_and_sketches_and_an_ablation_is_paired(tmp_path, page):
    def script(request):
        return "VOTE: 2 " if "VOTE" in request["messages"][0]["content"] else "```python\nplt.plot([1, 2])\n```"

    common = {"limit": 1, "options": {"budget": 1}}
    with serving(script) as server:
        common["model"] = {"base_url": server.url}
        evaluate(ASK, "openai:m", tmp_path / "a", method="search", agent_options={"width": 2}, **common)
        evaluate(ASK, "openai:m", tmp_path / "b", chat={"sketches": "blank"}, **common)
    visit(page, write_report([tmp_path]))
    expect(page.locator(".branches h5")).to_have_text(["Candidate 1", "Candidate 2, chosen"])
    assert (page.locator(".branches img").count(), page.locator(".pictures img").count()) == (2, 1)
    assert "VOTE: 2" in page.locator(".vote").inner_text()
    assert all(tag in page.locator(".differences tr").nth(1).inner_text() for tag in ("looks ahead", "hidden"))


def test_an_episode_says_how_it_ended_and_why_it_scored_so(runs, report, page):
    visit(page, report, f"tab={ASK}")
    choose(page, "random", 1)
    episode = RunFolder(runs / "random").episode(ASK, 1)
    given = episode.steps[0].feedback.split()[-1].rstrip(".")
    assert page.locator(".facts dd").all_inner_texts() == [given, episode.problem()["label"]]
    assert page.locator(".call").inner_text() == f'{{"tool": "answer", "answer": "{given}"}}'

    open_tab(page, OUTLINE)
    choose(page, "random", 0)
    expect(page.locator(".verdict")).to_contain_text("whole budget of 6 steps")
    expect(page.locator(".overlay")).to_be_visible()
    page.get_by_label("Marks").uncheck()
    expect(page.locator(".overlay")).to_be_hidden()


def test_a_refusal_is_on_the_slider_in_view_and_drawn_where_it_hit(runs, report, page):
    visit(page, report, f"tab={MAZE}")
    choose(page, "random", 2)
    steps = RunFolder(runs / "random").episode(MAZE, 2).steps
    refused = [number for number, step in enumerate(steps, 1) if step.invalid]
    assert page.locator(".refusal").evaluate_all("ticks => ticks.map(tick => tick.x1.baseVal.value)") == refused
    page.get_by_role("button", name="Next refusal").click()
    feedback = steps[refused[0] - 1].feedback
    expect(page.locator(".status .bad")).to_contain_text(feedback)
    expect(page.locator(".status .bad")).to_be_in_viewport(ratio=1)
    box = page.locator(".marks .cross").evaluate("cross => (({x, y, width}) => [x, y, width])(cross.getBBox())")
    assert [round(1000 * (corner + box[2] / 2)) for corner in box[:2]] == list(map(int, re.findall(r"\d+", feedback)))
    expect(page.locator(".expert-move")).to_contain_text("brush_stroke")


def test_the_expert_plays_beside_an_agent_and_the_address_holds_it_all(runs, report, page, tmp_path):
    evaluate(WALK, "expert", tmp_path, limit=4, options={"budget": 6})
    open_tab(visit(page, report), WALK)
    choose(page, "random", 3)
    page.get_by_label("Beside").select_option(label="expert (reference, privileged)")
    expect(page.locator(".side")).to_have_count(2)
    page.locator("#slider").fill("2")
    expect(page).to_have_url(re.compile("step=2"))
    visit(page, report, page.url.partition("#")[2])
    expect(page.locator("#position")).to_have_text("Step 2 of 6")
    for side, folder in enumerate((runs / "random", tmp_path)):
        assert np.array_equal(canvas_of(page, side), list(RunFolder(folder).episode(WALK, 3).frames())[2])
    open_tab(page, MAZE)
    page.go_back()
    expect(page.locator("#title")).to_have_text(f"{WALK}, level 3, task 3")
    visit(page, report, "tab=nothing&step=-x&sort=constructor&show=__proto__&against=1")
    expect(page.locator("#viewer")).to_be_visible()
    expect(page.locator("#no-tab")).to_contain_text("no tab nothing")
    expect(page.locator("#no-episodes")).to_contain_text("no episode of this task by 1")


def test_a_link_in_an_open_tab_scrolls_to_its_episode_or_says_that_there_is_none(report, page):
    def follow(address):
        page.evaluate("address => { scrollTo(0, 0); location.hash = address; }", address)

    choose(visit(page, report, f"tab={MAZE}"), "random", 2)
    link = page.url.partition("#")[2]
    for missing in (link.replace("random", "nobody"), link.replace("task=", "task=0"), f"{link}&repeat=1"):
        follow(missing)
        expect(page.locator("#no-episodes")).to_contain_text("not in this file")
        expect(page.locator("#no-episodes")).to_be_in_viewport()
        expect(page.locator("#viewer")).to_be_hidden()
        follow(f"{link}&only=blank")  # a filter that hides its tile
        expect(page.locator("#slider")).to_be_in_viewport()
        expect(page.locator("#title")).to_contain_text("task 2")
        expect(page.locator(".side h4")).to_have_text("random")


def test_only_refused_moves_are_marked_in_red(tmp_path, page, monkeypatch):
    monkeypatch.setattr("helpers.Misplacer", Misplacer, raising=False)
    evaluate("VisuoThink-Tiling-v0", "helpers:Misplacer", tmp_path, limit=1, options={"budget": 1})
    visit(page, write_report([tmp_path]))
    expect(page.locator(".verdict")).to_contain_text("would take back")
    colours = page.locator(".marks .box").evaluate_all("boxes => boxes.map(box => getComputedStyle(box).stroke)")
    assert page.locator(".refusal").count() == 0
    assert set(colours) == {"rgb(28, 28, 34)"}


@pytest.mark.parametrize("width", [360, 720])
def test_a_refusal_moves_no_canvas_and_a_pair_is_in_view_together(report, browser, width):
    with watched_page(browser, viewport={"width": width, "height": 640}) as page:
        choose(visit(page, report, f"tab={MAZE}&against=/expert"), "random", 2)
        canvases, places = page.locator(".side canvas").all(), set()
        for step in range(7):
            page.locator("#slider").fill(str(step))
            places.add(str([canvas.bounding_box() for canvas in canvases]))
        assert (len(places), len(canvases)) == (1, 2)
        for canvas in canvases:
            expect(canvas).to_be_in_viewport(ratio=0.99)
        choose(visit(page, report, f"tab={MAZE}"), "random", 2)
        expect(page.locator(".status .bad")).to_be_in_viewport(ratio=1)


def test_the_gallery_sorts_filters_and_has_no_blank_tile(runs, report, page):
    visit(page, report, f"tab={PAINT}")
    page.get_by_label("Sort").select_option(label="Worst first")
    scores = sorted(RunFolder(runs / "random").episode(PAINT, task).metrics["score"] for task in range(4))
    expect(page.locator(".tiles").last.locator("b")).to_have_text([f"{score:.3f}" for score in scores])
    open_tab(page, ASK)
    page.get_by_label("Show").select_option(label="Wrong only")
    wrong = sum(RunFolder(runs / "random").episode(ASK, task).metrics["score"] == 0 for task in range(4))
    expect(page.locator(".tile b")).to_have_text([re.compile("0.000")] * (4 + wrong))
    page.get_by_label("Show").select_option(label="Called a forbidden solver")
    expect(page.locator("#viewer")).to_be_hidden()
    for env_id in (PAINT, WRITE):  # on which `blank` leaves the canvas white
        open_tab(page, env_id)
        assert np.ptp(Image.open(io.BytesIO(page.locator(".tile img").first.screenshot()))) > 30


def test_a_tab_with_no_episodes_shows_none(tmp_path, page):
    with serving(lambda request: "Hm.") as server:
        settings = {"limit": 1, "max_calls": 2, "concurrency": 1, "model": {"base_url": server.url}}
        evaluate(f"{WALK},{MAZE}", "openai:m", tmp_path, **settings)
    expect(visit(page, write_report([tmp_path])).locator(".verdict")).to_contain_text("unfinished")
    page.get_by_role("link", name=MAZE).click()
    expect(page.locator("#no-episodes")).to_have_text("No episode of this tab has begun.")
    assert (page.locator("#viewer").is_visible(), page.locator(".tile").count()) == (False, 0)


def test_it_works_by_keyboard_and_plays_at_a_chosen_speed(report, browser):
    def tab_to(text):
        for _ in range(150):
            page.keyboard.press("Tab")
            if text in page.evaluate("document.activeElement.innerText"):
                return
        raise AssertionError(f"the keyboard does not reach {text}")

    with watched_page(browser) as page:
        page.clock.install()
        visit(page, report)
        for target in (WALK, "task 1"):
            tab_to(target)
            page.keyboard.press("Enter")
            expect(page.locator("#title")).to_contain_text(target)
        expect(page.locator("#slider")).to_be_focused()
        page.keyboard.press("Home")
        expect(page.locator("#position")).to_have_text("Step 0 of 1")
        for _ in range(3):
            page.get_by_role("button", name="Next episode").press("Enter")
        expect(page.locator("#position")).to_have_text("Step 6 of 6")
        page.get_by_role("button", name="Previous step").press("Space")
        expect(page.locator("#position")).to_have_text("Step 5 of 6")

        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 10)
        page.locator("#slider").fill("0")
        page.get_by_label("Speed").select_option("4")
        page.get_by_role("button", name="Play").press("Enter")
        page.clock.run_for(1100)
        assert page.locator("#position").inner_text() == "Step 4 of 6"


def test_it_fits_a_phone_turns_dark_and_prints(report, browser):
    brightness = "e => getComputedStyle(e)[e.matches('text') ? 'fill' : 'backgroundColor'].match(/\\d+/)[0] / 255"
    with watched_page(browser, viewport={"width": 360, "height": 640}, color_scheme="dark") as page:
        for tab in ("Leaderboard", PAINT, ASK, MAZE):
            expect(visit(page, report, f"tab={tab}&against=/expert").locator(".side")).to_have_count(2)
            assert page.evaluate("document.documentElement.scrollWidth") == 360
        choose(page, "random", 2)
        expect(page.locator(".status .bad")).to_be_in_viewport(ratio=1)
        body, text = page.locator("body"), page.locator("section:visible svg text").first
        assert body.evaluate(brightness) < 0.2 < 0.8 < text.evaluate(brightness)

        page.set_viewport_size({"width": 718, "height": 1000})  # A4, less its margins
        page.emulate_media(media="print")
        assert text.evaluate(brightness) < 0.2 < 0.8 < body.evaluate(brightness)
        assert page.locator("select:visible, nav:visible").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 718
