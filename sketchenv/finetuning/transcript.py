"""A conversation as the tokens that a model read and wrote."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from sketchenv.chat.messages import Message, message, pictures_in
from sketchenv.models.templates import STAND_IN, for_template


class Transcript:
    """The tokens of a conversation that begins with the messages `opening`, under a chat template's `options`.

    Sampled tokens are kept as they are: their text might be split otherwise, and then it is not what was sampled.
    """

    def __init__(self, processor: Any, opening: Sequence[Message], **options: Any) -> None:
        self._processor, self._options = processor, options
        opening = [for_template(item, processor.tokenizer) for item in opening]
        self.pictures = pictures_in(opening)
        self.prompt = self._encode(self._render(opening), self.pictures)
        self.completion: list[int] = []  # all that follows the prompt
        self.loss_mask: list[int] = []  # 1 for each token of the completion that the model wrote

    @property
    def tokens(self) -> list[int]:
        """The prompt and the completion together."""
        return self.prompt + self.completion

    def add_reply(self, tokens: list[int]) -> None:
        """Append `tokens` that the model sampled. The loss is taken on them."""
        self.completion += tokens
        self.loss_mask += [1] * len(tokens)

    def add_turn(self, turn: Message, max_tokens: int) -> bool:
        """Append the env's message, unless the transcript would then be longer than `max_tokens`.

        Returns whether it did.
        """
        turn = for_template(turn, self._processor.tokenizer)
        rendered = self._render([message("user", ["?"]), message("assistant", [STAND_IN]), turn])
        after_reply, pictures = rendered.partition(STAND_IN)[2], pictures_in([turn])
        tokens = self._encode(after_reply, pictures)
        if tokens[0] == self.completion[-1]:  # the end of the reply, which only one that was cut off lacks
            tokens = tokens[1:]
        if len(self.tokens) + len(tokens) > max_tokens:
            return False
        self.completion += tokens
        self.loss_mask += [0] * len(tokens)
        self.pictures += pictures
        return True

    def _render(self, messages: Sequence[Message]) -> str:
        return self._processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, **self._options
        )

    def _encode(self, text: str, pictures: list[Image.Image]) -> list[int]:
        encoded = self._processor(text=[text], images=[pictures] if pictures else None, add_special_tokens=False)
        return [int(token) for token in encoded["input_ids"][0]]
