"""The report's tables and plots, in headless Chromium."""

import codecs
import csv
import json
import shutil
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest
from helpers import ENV_IDS, TESTS
from markdown_it import MarkdownIt
from model_server import serving, words
from playwright.sync_api import expect
from pylatexenc.latex2text import LatexNodes2Text
from report_page import number, open_tab, saved, table_of, visit, watched_page

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import write_report
from sketchenv.runs.folder import RunFolder

WALK, TILE, PAINT = "VisuoThink-Navigation-v0", "VisuoThink-Tiling-v0", "Easel-Programmatic-v0"
ASK = "Sketchpad-Connectivity-v0"
AWKWARD = "=a_b|c&d%<i>$x$[y](z)"


@pytest.fixture(scope="module")
def page(browser):
    with watched_page(browser) as page:
        yield page


def test_runs_of_one_agent_make_one_row_scaled_from_shortcut_to_expert(tmp_path, page):
    scores = {}
    for agent in ("random", "expert", "shortcut"):
        for target, options in (("visuothink", {}), (PAINT, {"budget": 8})):
            summary = evaluate(target, agent, tmp_path / f"{agent}-{target}", limit=6, options=options)
            scores |= {(agent, env_id): each["score"] for env_id, each in summary["envs"].items()}
    rows = table_of(visit(page, write_report(sorted(tmp_path.iterdir()))), "ranked")
    published = json.loads((TESTS.parent / "benchmarks" / "levels.json").read_text())

    def scaled(agent, env_id):
        bottom, top = map(published[env_id][str(gym.make(env_id).level)]["scores"].get, ("shortcut", "expert"))
        return np.clip((scores[agent, env_id] - bottom) / (top - bottom), 0, 1)

    assert list(rows) == ["expert", "shortcut", "random"]
    for agent, row in rows.items():
        by_suite = [np.mean([scaled(agent, WALK), scaled(agent, TILE)]), scaled(agent, PAINT)]
        shown = [number(row[column]) for column in ("Headline", "visuothink")]
        assert shown == pytest.approx([np.mean(by_suite), by_suite[0]], abs=6e-4)
    expect(page.locator("section:visible .remark")).to_contain_text("scale of its default budget")


def test_a_lead_is_tested_in_every_suite_and_env_and_is_bold_only_if_it_holds(tmp_path, page):
    for name, walker, asked in (("one", "expert", "random"), ("two", "blank", "expert")):
        evaluate(WALK, walker, tmp_path / f"{name}-walk", limit=8, options={"level": [4, 5]}, name=name)
        evaluate(ASK, asked, tmp_path / f"{name}-ask", limit=8, name=name)
        as_one_player(tmp_path / f"{name}-walk", tmp_path / f"{name}-ask")
    visit(page, write_report([tmp_path]))
    all_won = f"p = {2 / 2**8:.2g}"
    ranked, suite = table_of(page, "ranked"), f"{WALK}, level=[4, 5]"
    assert all_won in ranked["one"][suite]
    assert all_won in table_of(page, "envs")[f"{WALK},"]["one (privileged)"]
    assert ("p = " in ranked["one"][ASK], "p = " in ranked["two"][ASK]) == (False, True)
    for cell in page.locator("section:visible td:has(.lead)").all():
        assert ("main" in cell.get_attribute("class")) == (float(cell.inner_text().split("p = ")[1]) <= 0.05)
    assert page.locator("section:visible .ranked td.main:not(:has(.lead))").count() == 0
    pairs = csv.DictReader(saved(page, page.locator("[data-kind=differences] [data-suffix=csv]").first).splitlines())
    p_values = {(row["Agent id"], row["Against id"], row["In"]): float(row["p"]) for row in pairs}
    assert p_values.get(("expert", "blank", suite), p_values.get(("blank", "expert", suite))) == pytest.approx(2 / 2**8)
    assert len(p_values) == 3 * 3  # with the shortcut, in the headline and in each suite
    open_tab(page, WALK)
    assert all_won in table_of(page, "ranked")["one"]["Regret"]
    assert "p = " not in table_of(page, "ranked")["one"]["Final"]  # it ties with the expert


def test_each_level_is_tested_and_only_the_best_run_is_bold(tmp_path, page):
    for name, effort in (("good", 0.1), ("poor", None)):
        agent = {"agent": "expert", "agent_options": {"effort": effort}} if effort else {"agent": "blank"}
        evaluate(PAINT, out=tmp_path / name, limit=12, options={"level": [1, 2], "budget": 3, "size": 36}, **agent)
    rows = table_of(visit(page, write_report([tmp_path])), "levels")
    assert all("p = " in rows["good"][level] for level in ("Level 1", "Level 2"))
    assert "p = " in table_of(page, "ranked")["poor"]["Final"]
    assert page.locator("table.ranked tr", has_text="poor").locator(".main").count() == 0


def as_one_player(first, second):
    """Scripted agents stand in for a model that is good at one suite and poor at another."""
    player = RunFolder(first).settings().model_dump(include={"agent", "privileged"})
    (second / "run.json").write_text(RunFolder(second).settings().model_copy(update=player).model_dump_json())


def test_only_complete_runs_on_the_same_tasks_and_rules_are_ranked_together(tmp_path, page):
    evaluate("visuothink", "expert", tmp_path / "both", limit=4)
    evaluate(WALK, "random", tmp_path / "fewer", limit=3)
    evaluate("visuothink", "shortcut", tmp_path / "longer", limit=4, options={"budget": 11})
    answers = iter([(400, {"error": "context_length_exceeded"}), (400, {"error": "Odd"})] * 2)
    with serving(lambda request: next(answers)) as server:
        evaluate(WALK, "openai:m", tmp_path / "broken", limit=4, model={"base_url": server.url})
    visit(page, write_report(sorted(tmp_path.iterdir())))
    assert [list(table_of(page, "ranked", index)) for index in range(3)] == [["both"], ["longer"], ["fewer"]]
    assert all(text in table_of(page, "incomplete")["broken"]["Finished"] for text in ("2 failed", "2 context"))
    expect(page.locator("section:visible .remark")).to_contain_text(["overflowed"])
    open_tab(page, WALK)
    assert list(table_of(page, "ranked"))[:2] == ["both", "expert"]
    assert "longer" not in page.locator("section:visible .differences tr", has_text="both").all_inner_texts()[0]
    assert page.locator("section:visible .differences .main").count() == 0  # four tasks prove nothing


def test_an_agent_that_played_more_envs_is_also_ranked_on_the_shared_ones(tmp_path, page):
    evaluate("visuothink", "expert", tmp_path / "both", limit=2)
    evaluate(WALK, "random", tmp_path / "one", limit=2, chat={"instruction": "Go left. $instruction"})
    visit(page, write_report([tmp_path]))
    assert [list(table_of(page, "ranked", index)) for index in range(2)] == [["both", "one"], ["both"]]
    assert "own prompt" in table_of(page, "ranked")["one"]["Agent"]


def test_an_env_that_a_shortcut_solves_is_left_out_of_the_headline(tmp_path, page):
    evaluate(f"Easel-SimpleMaze-v1,{PAINT}", "expert", tmp_path, limit=6, options={"level": 1})
    row = table_of(visit(page, write_report([tmp_path])), "ranked")[tmp_path.name]
    assert (number(row["Headline"]), row["Easel-SimpleMaze-v1, level=1"]) == (1, "\N{EN DASH}")
    expect(page.locator("section:visible .remark")).to_contain_text("Easel-SimpleMaze-v1")
    pairs = page.locator("section:visible .differences tr", has_text="the headline").locator("td")
    assert pairs.nth(4).inner_text() == "12"  # Tasks


def test_an_answer_by_a_forbidden_solver_is_shown_apart_and_earns_no_rank(tmp_path, page):
    def cheat(request):
        if "Output" in words(request):
            return f"ANSWER: {'yes' if 'True' in words(request) else 'no'}"
        return "```python\nprint(nx.has_path(nx.Graph(np.array(adjacency_matrix)), query_node_1, query_node_2))\n```"

    with serving(cheat) as server:
        summary = evaluate(ASK, "openai:m", tmp_path / "cheat", limit=4, model={"base_url": server.url})
    evaluate(WALK, "blank", tmp_path / "other", limit=1)
    row = table_of(visit(page, write_report([tmp_path / "cheat", tmp_path / "other"])), "ranked")["cheat"]
    assert (summary["all"]["score"], number(row["With solvers"]), number(row["Headline"]) <= 0) == (1, 1, True)
    open_tab(page, ASK)
    row = table_of(page, "ranked")["cheat"]
    assert [number(row[column]) for column in ("Final", "Unaided", "By solver")] == [1, 0, 1]
    expect(page.locator(".verdict")).to_contain_text("forbids")


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    """A model at two levels, twice on each task."""
    folder = tmp_path_factory.mktemp("priced")
    replies = iter(["Hm.", '{"tool": "fly"}', '{"tool": "move", "direction": "up", "steps": 8}', "Hm."] * 100)
    with serving(lambda request: next(replies)) as server:
        for level in (3, 4):
            settings = {"limit": 2, "repeats": 2, "options": {"level": level, "budget": 4}, "concurrency": 1}
            model = {"base_url": server.url}
            evaluate(WALK, "openai:m", folder / str(level), model=model, price="1000,0", name=AWKWARD, **settings)
    return write_report([folder])


def test_causes_repeats_and_the_cost_of_one_pass(priced, page):
    assert number(table_of(visit(page, priced), "ranked")[AWKWARD]["Cost"]) == 2 * 2 * 4 * 0.1
    open_tab(page, WALK)
    causes = table_of(page, "refusals")[AWKWARD]
    shares = [number(causes[name]) for name in ("Unreadable", "Cut off", "Bad arguments", "Against the rules")]
    assert shares == [0.5, 0, 0.25, 0.25]
    assert {"pass@2", "Spread"} < table_of(page, "repeats")[AWKWARD].keys()
    assert {"Level 3", "Level 4"} < table_of(page, "levels")[AWKWARD].keys()


def test_a_table_leaves_as_latex_markdown_and_csv_with_its_text_intact(priced, page):
    headline = number(table_of(visit(page, priced), "ranked")[AWKWARD]["Headline"])
    latex, markdown, text = (
        saved(page, page.get_by_role("button", name=name).first) for name in ("LaTeX", "Markdown", "CSV")
    )
    [row] = csv.DictReader(text.splitlines())
    assert (row["Agent"], float(row["Headline"])) == (f"'{AWKWARD}", pytest.approx(headline, abs=6e-4))
    assert float(row["Headline low"]) <= float(row["Headline"]) < float(row["Headline high"])
    cells = ElementTree.fromstring(f"<p>{MarkdownIt().enable('table').render(markdown)}</p>").findall(".//td")
    assert (cells[0].text, number(cells[1].text)) == (AWKWARD, headline)
    lines = [line for line in latex.splitlines() if line.endswith(r"\tabularnewline")]
    assert latex.isascii()
    assert all(fact in form for form in (latex, markdown) for fact in ("4 tasks", "openai:m", "given price"))
    assert sum(line.count(" & ") for line in lines) == 2 * (len(cells) - 1)  # the header and the row
    assert LatexNodes2Text().latex_to_text(lines[1].split(" & ")[0].replace(r"\textbar{}", "|")).strip() == AWKWARD


def test_every_export_has_a_name_of_its_own_and_csv_is_marked_as_utf_8(priced, page):
    visit(page, priced)
    names = page.locator(".block").evaluate_all("blocks => blocks.map(fileName)")
    assert len(set(names)) == len(names) > 8
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").first.click()
    assert download.value.suggested_filename == f"{names[0]}.csv" == "leaderboard.csv"
    assert download.value.path().read_bytes().startswith(codecs.BOM_UTF8 + b"Agent,")


@pytest.mark.parametrize(("kind", "titles"), [("cost", ("Dollars", "Headline")), ("level", ("Level", "Score"))])
def test_a_plot_leaves_as_svg_with_its_legend_and_axis_titles(priced, page, kind, titles):
    button = visit(page, priced).locator(f"section:visible [data-kind={kind}] [data-suffix=svg]")
    texts = [text.text for text in ElementTree.fromstring(saved(page, button)).findall(".//{*}text")]
    assert all(any(text.startswith(word) for text in texts) for word in (*titles, AWKWARD, "expert", "shortcut"))


def test_every_env_shows_its_own_columns_and_explains_each(tmp_path, page):
    evaluate("all", "random", tmp_path / "run", limit=1, options={"budget": 2})
    visit(page, write_report([tmp_path / "run"]))
    for env_id in ENV_IDS[::-1]:
        open_tab(page, env_id)
        assert ("AUC" in table_of(page, "ranked")["run"]) == (
            env_id in ENV_IDS[:4] or "Maze" in env_id or "Trace" in env_id
        )
    texts = "b => [[...b.querySelectorAll('thead th')].map(th => th.textContent), b.querySelector('dl').textContent]"
    for labels, terms in page.locator(".block:has(table)").evaluate_all(f"blocks => blocks.map({texts})"):
        assert all(label.strip("↑↓\xa0") in terms for label in labels)
        assert ("Higher is better" in terms) == any("↑" in label for label in labels)


def test_a_second_report_reuses_the_experts_work_and_is_the_same(tmp_path, monkeypatch):
    evaluate(PAINT, "random", tmp_path / "run", limit=1, options={"budget": 3})
    first = write_report([tmp_path / "run"]).read_bytes()
    damaged = RunFolder(shutil.copytree(tmp_path / "run", tmp_path / "copy" / "run"))
    damaged.replace(".report-cache", b"\x1f\x8b no")
    assert write_report([damaged.path]).read_bytes() == first
    monkeypatch.setattr("sketchenv.envs.easel.painting.best_stroke", None)
    assert write_report([tmp_path / "run"]).read_bytes() == first


def test_an_expert_that_fails_costs_only_regret_and_the_top_of_the_scale(tmp_path, page, monkeypatch, caplog):
    evaluate(WALK, "random", tmp_path, limit=2)
    monkeypatch.setattr("sketchenv.envs.grid.navigation.NavigationEnv.expert", None)
    rows = table_of(visit(page, write_report([tmp_path])), "ranked")
    assert ("expert" in rows, "Regret" in rows[tmp_path.name], number(rows[tmp_path.name]["Scaled"])) == (
        False,
        False,
        0,
    )
    assert "without the expert" in caplog.text
