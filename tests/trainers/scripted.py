"""Scripted episodes, what `ChatWrapper` makes of them, and a tokenizer with Qwen-VL's control tokens."""

from typing import NamedTuple

import gymnasium as gym
import tokenizers
import transformers

from sketchenv.chat.messages import pictures_in
from sketchenv.wrappers import ChatWrapper

END = "<|im_end|>"
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", END, "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"]
CONTROL_TOKENS += ["<|video_pad|>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "</think>"]
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for block in message.content %}"
    "{{ block.text if block.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CASES = {
    "VisuoThink-Navigation-v0": {"level": 2, "size": 56, "reward": {"closeness": 1, "refusals": -0.25}},
    "Easel-Programmatic-v0": {"size": 56, "budget": 3},
    "Sketchpad-Connectivity-v0": {"pad": "tools", "level": 1},
}


class Played(NamedTuple):
    replies: list[str]
    reward: float
    score: float
    prompt: list  # the messages that the last reply answered

    @property
    def pictures(self):
        return pictures_in(self.prompt)


def played(env_id, task, turns=None):
    """A reply with no call, a drawing if the env has a pad, and then the expert, for at most `turns`."""
    chat = ChatWrapper(gym.make(env_id, split="test", **CASES[env_id]), history=1000)
    (messages, info), env = chat.reset(options={"task": task}), chat.unwrapped
    script = ["Let me think, für now."]
    if "pad" in CASES[env_id]:
        script.append('{"tool": "draw_graph", "layout": "circle", "nodes": [], "edges": []}')
    replies, total = [], 0.0
    while env.running and len(replies) != turns:
        replies.append(script.pop(0) if script else env.dialogue.write(env.expert(effort=0.05)))
        prompt, (messages, reward, _, _, info) = messages, chat.step(replies[-1])
        total += reward
    return Played(replies, total, info["score"], prompt)


def qwen_tokenizer():
    """A token for each byte."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    as_bytes = tokenizers.Tokenizer(tokenizers.models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    as_bytes.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    as_bytes.decoder = tokenizers.decoders.ByteLevel()
    as_bytes.add_special_tokens(CONTROL_TOKENS)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=as_bytes, eos_token=END, pad_token=CONTROL_TOKENS[0], chat_template=CHAT_TEMPLATE
    )
