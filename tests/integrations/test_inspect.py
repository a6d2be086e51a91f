import gymnasium as gym
import inspect_ai
import pytest
from inspect_ai.model import ModelOutput, ModelUsage, get_model

from sketchenv.envs import SUITES


def test_a_suite_runs_by_name_and_scores_as_the_env_does(tmp_path):
    outputs, scores = [], []
    for env_id in SUITES["easel"]:
        env = gym.make(env_id, split="test", budget=2)
        env.reset(options={"task": 0})
        while env.running:
            call = env.expert(effort=0.05)
            env.step(call)
            outputs.append(ModelOutput.from_content("mockllm", str(call)))
            outputs[-1].usage = ModelUsage()  # or the mock would download a tokenizer to count
        scores.append(env.metrics["score"])

    model, arguments = get_model("mockllm/model", custom_outputs=outputs), {"limit": 1, "options": {"budget": 2}}
    [log] = inspect_ai.eval(
        "sketchenv/easel", model, task_args=arguments, max_samples=1, log_dir=str(tmp_path), display="none"
    )
    found = {sample.metadata["env"]: sample.scores["final_score"].value for sample in log.samples}
    assert found == dict(zip(SUITES["easel"], scores, strict=True))
    assert log.results.scores[0].metrics["mean"].value == pytest.approx(sum(scores) / 4)
