"""The protocol `mini`: that it is frozen, what it costs, and its headline."""

import contextlib
import hashlib
import json

import pytest
from model_server import serving

from sketchenv.chat.messages import text_of
from sketchenv.chat.options import ChatOptions
from sketchenv.cli.summaries import print_summary
from sketchenv.core.tasks import digest_of
from sketchenv.evaluation import evaluate, forecast
from sketchenv.evaluation.headlines import stored_anchors
from sketchenv.evaluation.regrade import regrade
from sketchenv.evaluation.report.anchors import LEAST_GAP
from sketchenv.evaluation.report.page import make_report
from sketchenv.evaluation.task_queue import TaskQueue
from sketchenv.records.episode import Episode
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.protocols import PROTOCOLS, Row
from sketchenv.runs.tasks import make_env
from sketchenv.serve.play import human_run
from sketchenv.studies.models import plan_study
from sketchenv.wrappers import ChatWrapper

DIGESTS = {"mini-v1": "182fd5ef49d60ee1"}
MINI = PROTOCOLS["mini-v1"]
WALK, TILING, GRAPHS = "VisuoThink-Navigation-v0", "VisuoThink-Tiling-v0", "Sketchpad-Isomorphism-v1"


@pytest.fixture
def small(monkeypatch):
    """A quick table under mini's name. Two of its envs share a suite."""
    table = {
        WALK: Row(level=7, tasks=3, turns=2, calls=32, history=1, zoom=True),
        TILING: Row(level=5, tasks=4, turns=3, calls=4, history=1),
        GRAPHS: Row(level=4, tasks=4, turns=1, calls=1, history=1, pad="tools"),
    }
    monkeypatch.setitem(PROTOCOLS, "mini-v1", table)
    return table


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_protocol_keeps_its_table_tasks_first_prompts_and_anchors(name):
    facts = []
    for env_id, row in PROTOCOLS[name].items():
        assert row.chat.keys() == ChatOptions.model_fields.keys()
        with make_env(env_id, row.options) as env:
            messages, _ = ChatWrapper(env, **row.chat).reset(options={"task": 0})
            facts += [env_id, row.options, row.chat, env.budget, *map(text_of, messages)]
            for task in range(row.tasks):
                env.reset(options={"task": task})
                facts.append(digest_of(Episode.begin(env).problem()))
        shortcut, expert = stored_anchors()[env_id][str(row.level)]
        assert expert - shortcut >= LEAST_GAP
        facts += [shortcut, expert]
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
    assert digest == DIGESTS[name], f"people cite {name}: undo the change, or give it a new version"


def test_the_dry_run_stays_within_its_bounds():
    found = forecast("mini", "openai:gpt-5")
    assert {env_id: own.episodes for env_id, own in found.envs.items()} == {key: row.tasks for key, row in MINI.items()}
    assert found.total.high.calls < 1000
    assert found.total.high.cost < 20
    assert all(own.high.calls <= 32 * own.episodes for own in found.envs.values())


@pytest.mark.parametrize(
    ("target", "agent", "change"),
    [
        ("mini", "expert", {"options": {"budget": 3}}),
        ("mini-v1", "openai:m", {"chat": {"few_shot": 1}}),
        ("mini", "openai:m", {"method": "cot"}),
        ("mini", "openai-image:m", {}),
        ("mini,easel", "expert", {}),
    ],
)
def test_a_change_is_refused(tmp_path, target, agent, change):
    with pytest.raises(ValueError, match="mini-v1 is a fixed protocol"):
        evaluate(target, agent, tmp_path / "run", **change)
    assert not (tmp_path / "run").exists()


def test_a_pilot_goes_on_to_a_whole_run_under_each_envs_chat_options(tmp_path, small, capsys):
    run = tmp_path / "run"
    with serving(lambda request: '{"tool": "zoom", "box": [0, 0, 500, 500]}') as server:
        model = {"base_url": f"{server.url}/v1"}
        print_summary(evaluate("mini", "openai:m", run, limit=1, model=model))
        assert "Partial: 0.000 on a pilot of mini-v1" in capsys.readouterr().out
        summary = evaluate("mini-v1", "openai:m", run, limit=99, model=model)
        assert server.count == summary["all"]["calls"]
    assert (summary["protocol"], summary["is_pilot"]) == ("mini-v1", False)
    turns = {env_id: own["turns"] for env_id, own in summary["envs"].items()}
    assert turns == {env_id: row.tasks * row.turns for env_id, row in small.items()}
    assert (summary["envs"][WALK]["zooms"] > 0, summary["envs"][TILING]["zooms"]) == (True, 0)
    again, changes = regrade(run, tmp_path / "again")
    assert (again["headline"], changes) == (summary["headline"], [])


def test_the_terminal_and_the_report_give_the_mean_of_the_scaled_scores(tmp_path, small, capsys):
    evaluate("mini", "expert", tmp_path / "pilot", limit=2)
    evaluate("mini", "expert", tmp_path / "whole")
    lost, scaled = tmp_path / "blank", []
    evaluate("mini", "blank", lost)
    (tmp_path / "whole/episodes" / GRAPHS).rename(tmp_path / "set-aside")
    (lost / "episodes" / GRAPHS).rename(tmp_path / "whole/episodes" / GRAPHS)  # so that suites' weights would show
    summary = evaluate("mini", "expert", tmp_path / "whole")
    for env_id, row in small.items():
        shortcut, expert = stored_anchors()[env_id][str(row.level)]
        scaled.append(max(summary["envs"][env_id]["score"] - shortcut, 0) / (expert - shortcut))
    assert (scaled, summary["headline"]["mean"]) == ([1, 1, 0], pytest.approx(2 / 3))
    print_summary(summary)
    line = capsys.readouterr().out.splitlines()[-1]
    assert line.startswith("Headline: 0.667 [") and line.endswith("Cite it as sketchenv mini-v1.")
    whole, pilot = make_report([tmp_path / "whole", tmp_path / "pilot"], tmp_path, "none").tables[:2]
    assert f"whole: {line}" in whole.remarks
    assert any("on a pilot of mini-v1" in remark for remark in pilot.remarks)
    assert [table.columns[2].label for table in (whole, pilot)] == ["mini-v1", "mini-v1, pilot"]


def test_an_unfinished_run_has_no_headline(tmp_path, small):
    with serving(lambda request: "No.") as server:
        summary = evaluate("mini", "openai:m", tmp_path, model={"base_url": f"{server.url}/v1"}, max_calls=9)
    assert summary["headline"] is None


def test_a_person_and_a_study_get_the_protocol(tmp_path, small):
    settings = human_run("mini", {}, {}, "", None, [])
    with contextlib.closing(TaskQueue(RunFolder(tmp_path / "play"), settings)) as queue:
        first = queue.session.chat.turn_limit, queue.session.chat.turns.zoom, queue.count
    assert first == (2, True, 11)
    with pytest.raises(ValueError, match="--task would change"):
        human_run("mini", {}, {}, "", None, [7])
    (tmp_path / "study.toml").write_text('models = ["openai:m"]\nsuites = ["mini", "mini-v1"]\nlevels = [1, 2]')
    [plan] = plan_study(tmp_path / "study.toml", tmp_path / "study")
    assert (plan.out.name, plan.settings.suite_chat) == ("mini-v1", settings.suite_chat)


def test_hours_follow_the_tokens_the_concurrency_and_a_pilot(tmp_path):
    walk = {"limit": 8, "chat": {"turns": 2}}
    seconds_a_call = 2 + 500 / 50
    for concurrency, calls_in_a_row in ((1, (16, 16)), (4, (4, 2 + 14 / 4)), (100, (2, 2 + 14 / 100))):
        hours = forecast(WALK, "openai:m", concurrency=concurrency, **walk).hours
        assert hours == pytest.approx([calls * seconds_a_call / 3600 for calls in calls_in_a_row])

    with serving(lambda request: "No.") as server:
        model = {"base_url": f"{server.url}/v1"}
        evaluate(WALK, "openai:m", tmp_path, model=model, **walk | {"limit": 1})
    [log] = tmp_path.glob("calls/*/*.jsonl")
    log.write_text(
        "".join(json.dumps(json.loads(line) | {"seconds": 90}) + "\n" for line in log.read_text().splitlines())
    )
    hours = forecast(WALK, "openai:m", tmp_path, concurrency=1, model=model, **walk).hours
    assert hours == pytest.approx([14 * 90 / 3600] * 2)


def test_the_hours_of_another_agent_need_a_pilot(tmp_path):
    assert forecast(WALK, "expert", tmp_path).hours is None
    evaluate(WALK, "expert", tmp_path, limit=1)
    seconds = sum(step.seconds for step in RunFolder(tmp_path).episode(WALK, 0).steps)
    assert forecast(WALK, "expert", tmp_path, concurrency=1).hours == pytest.approx([99 * seconds / 3600] * 2)
