"""verl's own dataset and worker, with a scripted server in place of vLLM. No Ray instance is started."""

import asyncio
import types
from pathlib import Path

import datasets
import hydra
import pytest
import transformers
import verl
from omegaconf import OmegaConf
from scripted import CASES, CHAT_TEMPLATE, END, played, qwen_tokenizer
from verl.experimental.agent_loop import AgentLoopWorker
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.rollout.replica import TokenOutput

from sketchenv.integrations.verl_loop import task_rows

WALK = "VisuoThink-Navigation-v0"


class ProcessorWithoutVideo(transformers.Qwen2VLProcessor):
    """Qwen's video processor needs torchvision, which has no build for this torch."""

    def check_argument_for_proper_class(self, name, argument):
        return argument is None or super().check_argument_for_proper_class(name, argument)


class ScriptedServer:
    def __init__(self, tokenizer, replies):
        self.tokenizer, self.replies, self.requests = tokenizer, iter(replies), []

    async def generate(self, *, prompt_ids, sampling_params, image_data, **others):
        self.requests.append((prompt_ids, image_data or []))
        stops = self.tokenizer.convert_tokens_to_ids(END) in sampling_params.get("stop_token_ids", ())
        text = next(self.replies) + END + ("" if stops else "<|im_start|>user")  # as if its config knew no such end
        tokens = self.tokenizer.encode(text)[: sampling_params["max_tokens"]]
        return TokenOutput(token_ids=tokens, log_probs=[-0.5] * len(tokens))


def roll_out(folder, env_id, replies, response_length=8000, more=(), template=CHAT_TEMPLATE):
    """What verl would train on for test task 1, the worker, and the requests that it made."""
    qwen_tokenizer().save_pretrained(folder)
    tokenizer = qwen_tokenizer()
    marks = {"image_token_id": "<|image_pad|>", "vision_start_token_id": "<|vision_start|>"}
    model = transformers.Qwen2VLConfig(**{name: tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()})
    model.architectures = ["Qwen2VLForConditionalGeneration"]
    model.save_pretrained(folder)
    loop = {"name": env_id, "_target_": "sketchenv.integrations.verl_loop.SketchAgentLoop", "options": CASES[env_id]}
    OmegaConf.save([loop], folder / "loops.yaml")
    overrides = [
        f"actor_rollout_ref.model.path={folder}",
        "actor_rollout_ref.rollout.name=vllm",
        "actor_rollout_ref.rollout.calculate_log_probs=true",
        f"actor_rollout_ref.rollout.agent.agent_loop_config_path={folder / 'loops.yaml'}",
        "data.max_prompt_length=4000",
        f"data.max_response_length={response_length}",
        *more,
    ]
    with hydra.initialize_config_dir(str(Path(verl.__file__).parent / "trainer" / "config"), version_base=None):
        config = hydra.compose("ppo_trainer", overrides)

    datasets.Dataset.from_list(task_rows(env_id, 2, CASES[env_id], split="test")).to_parquet(folder / "test.parquet")
    rows = RLHFDataset(str(folder / "test.parquet"), tokenizer, config.data)
    worker = AgentLoopWorker(config, server := ScriptedServer(tokenizer, replies))
    pictures = transformers.Qwen2VLImageProcessorPil()
    worker.processor = processor = ProcessorWithoutVideo(pictures, worker.tokenizer, None, chat_template=template)
    processor.config = model
    for name in ("get_rope_index", "get_vision_position_ids"):  # as verl does for a processor that it loads
        setattr(processor, name, types.MethodType(getattr(transformers.Qwen2VLModel, name), processor))
    batch = verl.DataProto.from_single_dict(collate_fn([rows[1]]))
    return asyncio.run(worker.generate_sequences(batch))[0], worker, server.requests


@pytest.mark.parametrize("env_id", CASES)
def test_reward_mask_and_pictures_are_those_of_the_chat_wrapper(tmp_path, env_id):
    expected = played(env_id, task=1)
    sample, worker, requests = roll_out(tmp_path, env_id, expected.replies)
    tensors, is_sampled = sample.batch, sample.batch["response_mask"].bool()

    assert tensors["rm_scores"].sum().item() == pytest.approx(expected.reward)
    assert sample.non_tensor_batch["score"] == expected.score
    assert worker.tokenizer.decode(tensors["responses"][is_sampled]) == "".join(r + END for r in expected.replies)
    assert tensors["rollout_log_probs"].tolist() == (-0.5 * is_sampled).tolist()

    text = worker.processor.apply_chat_template(expected.prompt, add_generation_prompt=True, tokenize=False)
    at_once = worker.processor(text=[text], images=expected.pictures, return_tensors="pt")
    assert requests[-1] == (at_once["input_ids"][0].tolist(), expected.pictures)
    trained_on = sample.non_tensor_batch["multi_modal_inputs"]
    assert len(trained_on["image_grid_thw"]) == len(expected.pictures) > 0
    assert trained_on["pixel_values"].equal(at_once["pixel_values"])


@pytest.mark.parametrize(("spare", "valid_moves"), [(5, 1), (-5, 0)])
def test_a_rollout_that_runs_out_of_tokens_is_paid_as_it_stands(tmp_path, spare, valid_moves):
    replies = played(WALK, task=1).replies
    _, _, requests = roll_out(tmp_path, WALK, replies)
    two_replies = len(requests[1][0]) - len(requests[0][0]) + len(replies[1]) + 1
    sample, _, requests = roll_out(tmp_path, WALK, replies, response_length=two_replies + spare)
    assert len(requests) == len(sample.non_tensor_batch["multi_modal_inputs"]["image_grid_thw"]) == 2
    assert sample.batch["rm_scores"].sum().item() == pytest.approx(0.5 * valid_moves - 0.25 * (2 - valid_moves))


def test_verls_template_options_reach_every_turn(tmp_path):
    template = CHAT_TEMPLATE + "{% if add_generation_prompt and enable_thinking is false %}</think>{% endif %}"
    replies, option = played(WALK, task=1).replies, "+data.apply_chat_template_kwargs.enable_thinking=false"
    _, worker, requests = roll_out(tmp_path, WALK, replies, more=[option], template=template)
    assert [worker.tokenizer.decode(prompt[-1:]) for prompt, _ in requests] == ["</think>"] * len(replies)
