import json
import re
from pathlib import Path

import datasets
import gymnasium as gym
import pytest
import tokenizers
import torch
import transformers
import trl
from helpers import ENV_IDS, TESTS, run_python

from sketchenv.integrations.trl_env import environment_factory, task_prompts
from sketchenv.models.tokens import text_tokens

WALK = "VisuoThink-Navigation-v0"


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_tools_have_the_envs_schemas_and_pay_its_rewards(env_id):
    environment, twin = environment_factory(env_id)(), gym.make(env_id)
    for tool in twin.tools:
        schema = transformers.utils.get_json_schema(getattr(environment, tool.name))["function"]
        assert (schema["name"], list(schema["parameters"]["properties"])) == (tool.name, tool.schema()["required"])
    for task in (5, 6):  # TRL reuses instances
        opening = environment.reset(task=task, prompt=[])
        twin.reset(options={"task": task})
        assert twin.instruction() in (opening if isinstance(opening, str) else opening[0]["text"])
        call = twin.expert(effort=0.05)
        assert "nonsense" in str(getattr(environment, call.tool)(nonsense=1))
        getattr(environment, call.tool)(**call.arguments)
        assert environment.get_reward() == twin.step(call)[1]


def test_an_abandoned_rollout_is_ended_and_paid():
    def reward(moves, **options):
        environment, twin = environment_factory(WALK, **options)(), gym.make(WALK)
        environment.reset(task=0), twin.reset(options={"task": 0})
        for _ in range(moves):
            environment.move(**twin.expert().arguments)
            twin.step(twin.expert())
        assert environment.get_reward() == environment.get_reward()
        return environment.get_reward()

    assert reward(2, reward="closeness", reward_at="end") == pytest.approx(2 / 3)
    assert reward(2, shaping={"closeness": 5}) < 0.01 < 0.9 < reward(3, shaping={"closeness": 5})


def test_episodes_that_end_with_turns_left_are_counted_in_ever_rarer_warnings(caplog):
    environment = environment_factory(WALK, budget=1)()
    for episode in range(24):
        environment.reset(task=0)
        if episode % 2 == 0:
            environment.move(direction="up", steps=1)
        environment.get_reward()
    assert re.findall(r"\d+ of \d+", caplog.text) == ["1 of 2", "10 of 20"]


def test_the_documented_example_has_room_for_every_turn():
    limit = re.search(r"max_completion_length=(\d+)", (TESTS.parent / "docs" / "integrations.md").read_text())[1]
    environment = environment_factory(WALK, chat={"sketches": "none"})()
    environment.reset(task=0)
    results = [environment.move(direction="up", steps=99) for _ in range(environment._env.budget)]
    assert sum(text_tokens(result) + 200 for result in results) < int(limit)  # with 200 for each reply


def test_without_a_sandbox_nothing_trains(tmp_path):
    code = """from sketchenv.integrations.trl_env import environment_factory
try:
    environment_factory("Sketchpad-Parity-v1")
except ImportError as error:
    print(error)"""
    assert "bubblewrap" in run_python(code, PATH=str(tmp_path)).stdout


def test_the_real_trainer_learns_from_our_rewards(tmp_path, monkeypatch, caplog):
    """A tiny text model whose vocabulary holds whole calls, so that random samples sometimes move."""
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
    calls = [{"name": "move", "arguments": {"direction": way, "steps": 1}} for way in ("up", "down", "left", "right")]
    words = ["<unk>", "<|im_end|>", *(f"<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in calls)]
    vocabulary = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=vocabulary, eos_token=words[1], pad_token=words[0]
    )
    tokenizer.chat_template = (Path(trl.__file__).parent / "chat_templates" / "qwen3.jinja").read_text()
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "head_dim": 8,
    }
    torch.manual_seed(0)
    model = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(vocab_size=len(words), num_hidden_layers=1, **sizes))
    before = model.lm_head.weight.clone()

    factory = environment_factory("VisuoThink-Navigation-v0", {"sketches": "none"}, reward={"refusals": -1})
    settings = {"max_steps": 2, "num_generations": 8, "max_completion_length": 12, "learning_rate": 0.01}
    config = trl.GRPOConfig(tmp_path, use_cpu=True, bf16=False, report_to="none", logging_steps=1, **settings)
    rows = datasets.Dataset.from_list(task_prompts(4))
    trainer = trl.GRPOTrainer(
        model, args=config, train_dataset=rows, processing_class=tokenizer, environment_factory=factory
    )
    trainer.train()
    assert min(entry.get("rewards/sketchenv/mean", 0) for entry in trainer.state.log_history) < 0
    assert not torch.equal(model.lm_head.weight, before)
    assert "max_completion_length" in caplog.text


def test_a_path_and_a_zoom_are_tools_and_each_call_is_a_turn():
    environment = environment_factory("Easel-CircleOutline-v0", chat={"calls": 2, "zoom": True, "turns": 2})()
    assert "points" in transformers.utils.get_json_schema(environment.path)["function"]["parameters"]["properties"]
    environment.reset(task=0)
    assert "spent 2 of" in str(environment.path(points="[[10, 10], [90, 10], [90, 90]]"))
    assert "last turn" in str(environment.zoom(box=[0, 0, 500, 500]))
    assert environment.undo() == "The episode is over."
