"""Any env as an agent loop of verl. A tool of verl's would not do: it is made anew for every call."""

import asyncio
import uuid
from typing import Any, cast

from omegaconf import OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput
from verl.utils.profiler import simple_timer

from sketchenv.chat.messages import message, pictures_in
from sketchenv.models.templates import check_template_options, for_template, stop_tokens
from sketchenv.rollouts import Rollout, tasks_of_split
from sketchenv.runs.tasks import check_ready, make_env


def task_rows(
    env_id: str, count: int, options: dict[str, Any] | None = None, *, split: str = "train", seed: int = 0
) -> list[dict[str, Any]]:
    """Rows for verl's parquet files. Each goes to the agent loop that is named `env_id`.

    Args:
        env_id: The env's id.
        count: How many random training tasks, or at most how many of the first test tasks.
        options: That loop's options for `gym.make`.
        split: "train" or "test".
        seed: Decides the training tasks.

    Returns:
        One row for each task.
    """
    with make_env(env_id, {**(options or {}), "split": split}) as env:
        tasks = tasks_of_split(env, count, seed)
    return [
        {
            "agent_name": env_id,
            "data_source": env_id,
            "prompt": [{"role": "user", "content": f"Task {task}"}],  # verl needs one, and no model reads it
            "reward_model": {"style": "rule", "ground_truth": ""},
            "extra_info": {"index": index, "task": task, "split": split},
        }
        for index, task in enumerate(tasks)
    ]


class SketchAgentLoop(AgentLoopBase):
    """The agent loop that plays one episode for verl.

    It is not registered by decorator, which would replace its entry in verl's file of agent loops when this module is
    imported.

    Args:
        name: The env's id. That entry gives it, and the next two.
        options: For `gym.make`.
        chat: For `ChatWrapper`.
    """

    def __init__(self, *args: Any, name: str, options: Any = None, chat: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.env_id, self.options, self.chat = name, _plain(options), _plain(chat)
        check_template_options(self.processor or self.tokenizer, self.apply_chat_template_kwargs)

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput:
        """Play the task of a dataset's `row`. Returns its tokens, their loss mask, its pictures and its reward."""
        task, split = int(row["extra_info"]["task"]), row["extra_info"]["split"]
        with await asyncio.to_thread(make_env, self.env_id, {**self.options, "split": split}) as env:
            await asyncio.to_thread(check_ready, env)
            return await self._play(await asyncio.to_thread(Rollout, env, task, self.chat), sampling_params)

    async def _play(self, rollout: Rollout, sampling_params: dict[str, Any]) -> AgentLoopOutput:
        messages = [for_template(item, self.tokenizer) for item in rollout.opening]
        self._assert_mm_supported(bool(pictures_in(messages)))
        tokens = await self.ct_build_initial_tokens(messages, images=pictures_in(messages))
        mask: list[int] = []
        logprobs: list[float] | None = [] if sampling_params.get("logprobs") else None
        request_id = uuid.uuid4().hex  # one for all turns, which keeps them on the server that has their cache
        seconds: dict[str, float] = {}
        extra_fields: dict[str, Any] = {}
        stops = stop_tokens(self.processor or self.tokenizer, list(sampling_params.get("stop_token_ids") or ()))

        while True:
            room = self.rollout_config.response_length - len(mask)
            with simple_timer("generate_sequences", seconds):
                reply = await self.server_manager.generate(
                    request_id=request_id,
                    prompt_ids=tokens,
                    sampling_params={**sampling_params, "max_tokens": room, "stop_token_ids": stops},
                    image_data=pictures_in(messages) or None,
                    mm_processor_kwargs=self._get_mm_processor_kwargs(),
                )
            extra_fields = _with_weight_versions(extra_fields, reply.extra_fields)
            merged, mask, logprobs = await self.ct_merge_assistant_token(
                tokens, reply.token_ids, mask, logprobs, reply.log_probs if logprobs is not None else None
            )
            tokens = merged.token_ids
            has_ended = bool(reply.token_ids) and reply.token_ids[-1] in (*stops, *self.tokenizer.all_special_ids)
            text = self.tokenizer.decode(reply.token_ids[:-1] if has_ended else reply.token_ids)
            messages.append(for_template(message("assistant", [text]), self.tokenizer))
            with simple_timer("tool_calls", seconds):
                turn = await asyncio.to_thread(rollout.answer, text, len(reply.token_ids) >= room and not has_ended)
            if turn is None:
                break

            longer = [*messages, for_template(turn, self.tokenizer)]
            self._assert_mm_supported(bool(pictures_in(longer)))
            merged, longer_mask, longer_logprobs = await self.ct_merge_context_msg(
                messages, longer, tokens, mask, logprobs
            )
            if len(longer_mask) >= self.rollout_config.response_length:  # a picture cannot be cut, so it is left out
                break
            messages, tokens, mask, logprobs = longer, merged.token_ids, longer_mask, longer_logprobs

        result, prompt_length = await asyncio.to_thread(rollout.finish), len(tokens) - len(mask)
        return AgentLoopOutput(
            prompt_ids=tokens[:prompt_length],
            response_ids=tokens[prompt_length:],
            response_mask=mask,
            response_logprobs=logprobs,
            multi_modal_data={"images": pictures_in(messages)} if pictures_in(messages) else {},
            mm_processor_kwargs=self._get_mm_processor_kwargs(),
            reward_score=result.reward,
            num_turns=sum(item["role"] != "system" for item in messages),
            metrics=AgentLoopMetrics(**seconds),
            extra_fields={**extra_fields, "reward_extra_info": {"score": result.score, "invalid": result.invalid}},
        )


def _with_weight_versions(earlier: dict[str, Any], latest: dict[str, Any]) -> dict[str, Any]:
    """Asynchronous training asks which weights wrote an episode: the first turn's are oldest, and the last's newest."""
    newest = {"max_global_steps": latest["max_global_steps"]} if "max_global_steps" in latest else {}
    return {**latest, **earlier, **newest}


def _plain(options: Any) -> dict[str, Any]:
    """Hydra hands over its own containers."""
    return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.create(options or {}), resolve=True))
