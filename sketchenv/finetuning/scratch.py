"""A vision-language model that is small enough to train from random weights on a CPU. It has SmolVLM's layout."""

from collections.abc import Iterable
from typing import Any

import tokenizers
import transformers
from tokenizers import pre_tokenizers

PICTURE_SIDE, PATCH_SIDE = 72, 8  # in pixels. On the smallest navigation maps, a patch is a cell
VOCABULARY_SIZE = 1024
END, PADDING = "<end_of_utterance>", "<pad>"
ROLES = ("<system>", "<user>", "<assistant>")
PICTURE_MARKS = ("<image>", "<fake_token_around_image>", "<global-img>")  # as the processor spells them
CHAT_TEMPLATE = (
    "{% for message in messages %}<{{ message.role }}>"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for block in message.content %}{{ block.text if block.type == 'text' else '<image>' }}{% endfor %}"
    "{% endif %}" + END + "{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


def from_scratch(texts: Iterable[str]) -> tuple[Any, Any]:
    """A model with random weights, and a processor whose tokens are learned from `texts`."""
    # It fits a picture to `max_image_size` even without `do_resize`, which would only resize it twice.
    resizing: dict[str, Any] = {
        "do_resize": False,
        "do_image_splitting": False,
        "max_image_size": {"longest_edge": PICTURE_SIDE},
    }
    tokenizer = _tokenizer(texts)
    processor = transformers.Idefics3Processor(
        transformers.Idefics3ImageProcessorPil(**resizing),
        tokenizer,
        image_seq_len=1,
        chat_template=CHAT_TEMPLATE,
    )
    vision = {"image_size": PICTURE_SIDE, "patch_size": PATCH_SIDE, **_transformer(width=32, layers=1)}
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 8192, **_transformer(width=64, layers=2), **ends}
    config = transformers.Idefics3Config(
        vision_config=vision,
        text_config={"model_type": "llama", "initializer_range": 0.08, **text},
        # All patches make one token. With nine tokens, the model must first learn where to attend, and is far slower.
        scale_factor=PICTURE_SIDE // PATCH_SIDE,
        image_token_id=processor.image_token_id,
    )
    config.pad_token_id = tokenizer.pad_token_id  # the default lies outside our vocabulary
    return transformers.AutoModelForImageTextToText.from_config(config), processor


def _transformer(width: int, layers: int) -> dict[str, int]:
    return {"hidden_size": width, "intermediate_size": 2 * width, "num_hidden_layers": layers, "num_attention_heads": 4}


def _tokenizer(texts: Iterable[str]) -> Any:
    """Tokens may span words, so a sentence that every prompt repeats becomes one. Digits stay apart."""
    learned = tokenizers.Tokenizer(tokenizers.models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    learned.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), as_bytes])
    learned.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE,
        special_tokens=[PADDING, END, *ROLES, *PICTURE_MARKS],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    learned.train_from_iterator(texts, trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=learned, eos_token=END, pad_token=PADDING)
