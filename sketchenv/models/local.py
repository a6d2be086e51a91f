"""A Hugging Face vision-language model in this process, such as the result of `sketchenv finetune`."""

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers

from sketchenv.core import Tool
from sketchenv.core.messages import Message, Reply

DEFAULT_MAX_TOKENS = 512
_lock = threading.Lock()


class LocalModel:
    """Greedy unless given a temperature. `extra` goes to the processor, as in {"do_image_splitting": False}."""

    server = "this process"

    def __init__(
        self,
        name: str,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        extra: Mapping[str, Any] | None = None,
        **remote: Any,
    ) -> None:
        if given := [option for option, value in remote.items() if value is not None]:
            raise ValueError(f"a local model has no {given[0]}")
        self.name, self.max_tokens, self.temperature, self.extra = name, max_tokens, temperature, dict(extra or {})
        _load(name, **self.extra)

    def complete(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), temperature: float | None = None
    ) -> Reply:
        if tools:
            raise ValueError("a local model answers in text: leave native_tools off")
        temperature, limit = (
            self.temperature if temperature is None else temperature,
            self.max_tokens or DEFAULT_MAX_TOKENS,
        )
        sampling = {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
        with _lock:
            processor, model = _load(self.name, **self.extra)
            inputs = processor.apply_chat_template(
                list(messages), add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
            ).to(model.device, model.dtype)
            length = inputs["input_ids"].shape[1]
            tokens = model.generate(**inputs, max_new_tokens=limit, **sampling)[0, length:]
            text = processor.decode(tokens, skip_special_tokens=True)
        return Reply(text=text, truncated=len(tokens) == limit, input_tokens=length, output_tokens=len(tokens))


@functools.lru_cache(maxsize=1)
def _load(name: str, **processing: Any) -> tuple[Any, Any]:
    device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", torch.float32)
    model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype)
    return transformers.AutoProcessor.from_pretrained(name, **processing), model.to(device)
