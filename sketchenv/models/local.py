"""A Hugging Face vision-language model in this process, such as the result of `sketchenv finetune`."""

import functools
import json
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from sketchenv.chat.messages import Message, Reply
from sketchenv.models.base import Meter, Room
from sketchenv.models.connection import Sampling
from sketchenv.models.errors import ContextOverflow, ProviderRefusal
from sketchenv.models.templates import can_think, check_template_options, for_template, stop_tokens
from sketchenv.models.tuning import tuning_of
from sketchenv.tools import Tool

PLAIN_REPLY, THINKING_REPLY = 2**11, 2**15  # the default limits, in tokens
_lock = threading.Lock()


class LocalModel:
    """The model of this `name` or folder.

    It is greedy unless given a temperature. `extra` goes to the processor, as in {"do_image_splitting": False},
    but for its "chat_template_kwargs", which go to the chat template over those that the model was tuned with.
    """

    is_local, only_edits = True, False

    def __init__(self, name: str, options: Sampling) -> None:
        self.name, self.options, for_processor = name, options, dict(options.extra)
        given_options = for_processor.pop("chat_template_kwargs", {})
        self._processor_options = json.dumps(for_processor)
        processor, _ = _load(name, self._processor_options)
        check_template_options(processor, given_options)
        self._template_options = tuning_of(name).chat_template_kwargs | given_options

    def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] = (),
        temperature: float | None = None,
        meter: Meter | None = None,
    ) -> Reply:
        """The model's reply to `messages`, as `Model.complete` gives it. It takes no native `tools`."""
        if tools:
            raise ProviderRefusal("a local model answers in text: leave native_tools off")
        temperature = self.options.temperature if temperature is None else temperature
        sampling = {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
        with _lock:
            processor, model = _load(self.name, self._processor_options)
            inputs = processor.apply_chat_template(
                [for_template(item, processor.tokenizer) for item in messages],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                **self._template_options,
            ).to(model.device, model.dtype)
            length = inputs["input_ids"].shape[1]
            context = getattr(model.config.get_text_config(), "max_position_embeddings", sys.maxsize)
            if length >= context:
                raise ContextOverflow(f"{self.name}: the prompt has {length:,} tokens, and the context {context:,}")
            wanted = self.options.max_tokens or (THINKING_REPLY if can_think(processor) else PLAIN_REPLY)
            limit = min(wanted, context - length)
            (meter or Meter()).charge(Room.of_limit(limit))
            tokens = model.generate(**inputs, max_new_tokens=limit, **sampling)[0, length:].tolist()
            has_ended = tokens[-1] in model.generation_config.eos_token_id
            # Special tokens are kept, for they mark the thinking and the calls.
            text = processor.decode(tokens[:-1] if has_ended else tokens, skip_special_tokens=False)
        text = text.removeprefix(" ")  # after "Assistant:", where the template puts its own in later turns
        return Reply(text=text, truncated=not has_ended, input_tokens=length, output_tokens=len(tokens))


def load_model(name: str | Path) -> Any:
    """The model of this `name` or folder. For a GPU, its weights keep the type that they were saved in."""
    dtype = "auto" if torch.cuda.is_available() else torch.float32
    # By default, a model on a GPU downloads compiled kernels from the Hub and runs them, and fails where it cannot.
    return transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, use_kernels=False)


def load_for_chat(name: str | Path, processor: Any) -> Any:
    """As `load_model`, but it stops where the template of its `processor` ends a turn."""
    model = load_model(name)
    model.generation_config.eos_token_id = stop_tokens(processor, model.generation_config.eos_token_id)
    return model


@functools.lru_cache(maxsize=1)
def _load(name: str, options: str) -> tuple[Any, Any]:
    """The processor's `options` are JSON, for the cache cannot take nested ones."""
    processor = transformers.AutoProcessor.from_pretrained(name, **json.loads(options))
    return processor, load_for_chat(name, processor).to("cuda" if torch.cuda.is_available() else "cpu")
