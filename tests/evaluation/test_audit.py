import pytest
from helpers import ENV_IDS, cli

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.audit import audit_reward, misranked, rescore_run
from sketchenv.runs.folder import RunFolder

ENV = "Easel-Programmatic-v0"


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_default_rewards_pass(env_id):
    rows = audit_reward(env_id, {"budget": 24} if env_id in ENV_IDS[:4] else {}, tasks=1)
    assert {"expert", "blank", "random", "shortcut", "one move repeated"} <= {row.name for row in rows}
    assert misranked(rows) == []
    assert next(row.score for row in rows if row.name == "expert") > rows[0].score - 0.01  # a shortcut may tie


def test_a_reward_for_undoing_is_flagged_and_shaping_is_not():
    flags = misranked(audit_reward("Easel-SimpleMaze-v1", {"reward": {"score": 1, "undos": 0.1}}, tasks=1))
    assert ("expert", "undo loop") in [(better.name, worse.name) for better, worse in flags]
    assert misranked(audit_reward("VisuoThink-Navigation-v0", {"shaping": {"closeness": 9}, "gamma": 0.99})) == []


def test_the_command_flags_a_reward_that_prefers_doing_nothing():
    done = cli("audit", ENV, "--limit", 1, "--set", 'reward={"score": 1, "ink": -5}')
    assert done.returncode == 3
    assert 'FLAG: "blank" earns at least as much as "expert"' in done.stdout


def test_a_saved_run_is_rescored(tmp_path):
    evaluate(ENV, "random", tmp_path, limit=2)
    rows = rescore_run(tmp_path, {"reward": {"l1": -1}, "reward_at": "end"})
    assert [row.returned for row in rows] == [-RunFolder(tmp_path).episode(ENV, task).metrics["l1"] for task in (0, 1)]
    assert "Mean of 2" in cli("audit", tmp_path, "--set", "reward=ssim").stdout
    with pytest.raises(ValueError, match="not size"):
        rescore_run(tmp_path, {"size": 32})
