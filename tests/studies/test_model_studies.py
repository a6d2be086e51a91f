import json

import pytest
from helpers import cli
from model_server import openai_answer, serving

from sketchenv.evaluation.caps import Caps
from sketchenv.evaluation.forecasts import forecast_plans
from sketchenv.studies.evaluating import play_study
from sketchenv.studies.models import plan_study

WALK = "VisuoThink-Navigation-v0"
STUDY = """
suites = ["visuothink"]
levels = [1, 2]
methods = ["interleaved", "cot"]
limit = 1
set = {{ budget = 2 }}
base_url = "{url}"

[models.small]
agent = "openai:small"
price = [1000, 0]

[models.large]
agent = "anthropic:large"
price = "2000,0,2000,2000"
methods = "interleaved"
max_tokens = 50
chat = {{ few_shot = 1 }}

[models]
solver = "expert"
"""


def write(tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    return tmp_path / "study.toml"


def spent(out):
    return sum(json.loads(file.read_text())["all"]["cost"] for file in out.glob("*/*/summary.json"))


def test_a_study_is_forecast_capped_resumed_and_raised_as_a_whole(tmp_path):
    with serving(lambda request: "Hm.") as server:
        command = ["study", write(tmp_path, STUDY.format(url=server.url)), "--out", out := tmp_path / "out"]
        forecast = cli(*command, "--dry-run").stdout
        assert (" to 20 " in forecast, server.count, out.exists()) == (True, 0, False)

        capped = cli(*command, "--max-cost", 5)
        assert (capped.returncode, "not ranked" in capped.stdout) == (3, True), capped.stderr
        assert 0 < spent(out) <= 5

        done = cli(*command, "--repeats", 2)
    assert done.returncode == 0, done.stderr
    assert (server.count, spent(out)) == (40, pytest.approx(24 * 0.1 + 16 * 0.2))
    rows = [line.split()[0] for line in done.stdout.splitlines() if "8 of 8" in line]
    assert (rows[0], sorted(rows[1:])) == ("solver", ["large", "small", "small-cot"])
    page = (out / "report.html").read_bytes()
    assert cli("report", out).returncode == 0
    assert abs(len((out / "report.html").read_bytes()) - len(page)) < 1000  # its rows come in another order


def test_the_cap_allows_for_a_dearer_model_and_a_pilot_informs_a_models_other_runs(tmp_path):
    long = openai_answer("Hm.", None) | {"usage": {"prompt_tokens": 400, "completion_tokens": 3000}}
    with serving(lambda request: (200, long)) as server:
        text = f'envs = "{WALK}"\nlevels = [1, 2]\nlimit = 1\nset = {{budget = 2}}\nbase_url = "{server.url}"\n'
        file = write(tmp_path, text + 'models = ["openai:gpt-5", "openai:gpt-5-pro"]')
        for cap in (0.12, 0.3):
            assert not play_study(plan_study(file, tmp_path), tmp_path, Caps(dollars=cap), None, None, lambda *_: None)
            assert cap / 3 < spent(tmp_path) <= cap
            if cap == 0.12:
                assert forecast_plans(plan_study(file, tmp_path)[:2]).total.high.output_tokens == 2 * 3000


def test_an_option_goes_to_the_suites_that_have_it(tmp_path):
    text = 'models = "blank"\nlimit = 1\nset = {pad = "tools"}\n'
    plans = plan_study(write(tmp_path, f'{text}envs = ["{WALK}", "Sketchpad-Parity-v1"]'), tmp_path)
    assert [plan.settings.options for plan in plans] == [{}, {"pad": "tools"}]
    with pytest.raises(ValueError, match="no option pad"):
        plan_study(write(tmp_path, f'{text}suites = "visuothink"'), tmp_path)


def test_a_studys_price_is_only_for_models_that_have_none(tmp_path):
    file = write(tmp_path, f'envs = "{WALK}"\nmodels = ["openai:gpt-5", "openai:mine"]')
    assert [plan.settings.price for plan in plan_study(file, tmp_path, "1,2")] == [None, [1, 2]]


@pytest.mark.parametrize("grown", ['suites = "visuothink"', f'envs = "{WALK}"\nlevels = [3, 4]'])
def test_tasks_that_were_played_under_another_name_are_not_paid_for_again(tmp_path, grown):
    common = 'models = "random"\nlimit = 1\n'
    plans = plan_study(write(tmp_path, f'{common}envs = "{WALK}"'), tmp_path)
    assert play_study(plans, tmp_path, Caps(), None, None, lambda *_: None)
    with pytest.raises(ValueError, match="already played"):
        plan_study(write(tmp_path, common + grown), tmp_path)
    assert len(plan_study(write(tmp_path, f'{common}envs = "{WALK}"\nlevels = 4'), tmp_path)) == 1


def test_a_model_that_is_refused_does_not_hold_up_the_others(tmp_path):
    with serving(lambda request: "Hm." if request["model"] == "m" else (404, {})) as server:
        text = f'models = ["openai:typo", "openai:m"]\nenvs = "{WALK}"\nlevels = [1, 2]\nlimit = 1\n'
        done = cli("study", write(tmp_path, f'{text}base_url = "{server.url}"'), "--out", tmp_path / "out")
    assert (done.returncode, server.count) == (3, 21)
    assert "openai-typo is passed over" in done.stderr
    assert "404" in (tmp_path / "out/report.html").read_text().partition("Failed or cut short</h2>")[2][:500]
    assert "2 of 2" in done.stdout and "0 of 2" in done.stdout


def test_a_missing_key_is_found_before_any_call(tmp_path):
    with serving(lambda request: "Hm.") as server:
        text = STUDY.format(url=server.url).replace("max_tokens = 50", 'api_key_env = "NO_SUCH_KEY"')
        done = cli("study", write(tmp_path, text), "--out", tmp_path / "out")
    assert (server.count, (tmp_path / "out").exists()) == (0, False)
    assert "large: set the environment variable NO_SUCH_KEY" in done.stderr


def test_what_a_model_says_for_itself_replaces_or_adds_to_the_files(tmp_path):
    (prompt := tmp_path / "prompt.txt").write_text("Be brief. $tools")
    text = f"""
        suites = ["all", "easel", "hard"]
        levels = 2
        limit = 1
        methods = ["search"]
        search = {{ width = 2 }}
        chat = {{ history = 1 }}
        models.one = {{ agent = "openai:m", chat = {{ system_prompt = '@{prompt}' }} }}
        models.two = {{ agent = "random", envs = "{WALK}", levels = [] }}
    """
    *of_one, of_two = plans = plan_study(write(tmp_path, text), tmp_path)
    folders = [plan.out.relative_to(tmp_path).as_posix() for plan in plans]
    assert folders[-3:] == ["one-search/pencil-level-2", "one-search/hard", f"two/{WALK}"]
    assert (len(of_one), of_one[0].settings.agent_options) == (6, {"width": 2})
    assert (of_one[0].settings.chat, of_two.settings.chat) == ({"history": 1, "system_prompt": "Be brief. $tools"}, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('models = ["expert"]', "needs suites or envs"),
        ('models = []\nsuites = "easel"', "models"),
        ('models = 3\nsuites = "easel"', "a list of agents"),
        ('models = ["expert"]\nsuites = "eesel"', "neither a suite"),
        ('models = ["expert"]\nsuites = "easel"\nlevels = [9]', "easel-level-9: level must be"),
        ('models = ["expert"]\nsuites = "easel"\nlevels = [1]\nset = {level = 1}', "both levels"),
        ('models = ["expert"]\nsuites = "easel"\nalgos = "ppo"', "algos"),
        ('models = ["expert"]\nsuites = ["easel", "Easel-Natural-v0"]', "twice"),
        ('suites = "easel"\nmodels."../up" = "expert"', "becomes a folder"),
        ('suites = "easel"\nmodels = {a = "expert", A = "blank"}', "share the folder"),
        ('suites = "easel"\nmodels.a = {agent = "expert", temperature = 1}', "only a language model"),
        ('suites = "easel"\nmodels.qwen2.5 = {agent = "expert"}', "in quotes"),
        ('suites = "easel"\nmodels.a = {agent = "expert", method = "cot"}', "methods, .*agent_set"),
        ('suites = "easel"\nmodels = "openai:m"\nchat = {fewshot = 1}', "chat: there is no chat option"),
        ('suites = "easel"\nmodels.a = {agent = "openai:m", price = [1]}', "IN,OUT"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        plan_study(write(tmp_path, text), tmp_path / "out")
