"""Answers that hold pictures. Each is checked against the SDK's own type for it."""

import base64
import io

from openai.types import ImagesResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

IMAGE_USAGE = {
    "input_tokens": 1200,
    "input_tokens_details": {"image_tokens": 1000, "text_tokens": 200},
    "output_tokens": 4000,
    "total_tokens": 5200,
}
CHAT_USAGE = {
    "prompt_tokens": 500,
    "completion_tokens": 1300,
    "total_tokens": 1800,
    "completion_tokens_details": {"image_tokens": 1290},
}


def encoded(picture, kind="PNG"):
    file = io.BytesIO()
    picture.save(file, kind)
    return base64.b64encode(file.getvalue()).decode()


def as_part(url):
    return {"type": "image_url", "image_url": {"url": url}}


def data_part(picture, kind="PNG"):
    return as_part(f"data:image/{kind.lower()};base64,{encoded(picture, kind)}")


def checked(kind, answer):
    kind.model_validate(answer)
    return 200, answer


def edit_answer(*data, usage=IMAGE_USAGE):
    return checked(ImagesResponse, {"created": 1, "data": list(data), "usage": usage})


def chat_answer(text=None, usage=CHAT_USAGE, **fields):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text, **fields}}
    answer = {"id": "1", "created": 1, "model": "m", "object": "chat.completion", "choices": [choice], "usage": usage}
    return checked(ChatCompletion, answer)


def tool_answer(result, usage=IMAGE_USAGE, error=None):
    call = {"id": "1", "type": "image_generation_call", "status": "failed" if error else "completed"}
    details = {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    answer = {
        **{"id": "1", "created_at": 1, "model": "m", "object": "response", "status": "completed"},
        **{"parallel_tool_calls": True, "tool_choice": "auto", "tools": []},
        "output": [call | {"result": result, "error": error}],
        "usage": {"input_tokens": 500, "output_tokens": 50, "total_tokens": 550, **details},
        "tool_usage": usage and {"image_gen": usage, "web_search": {"num_requests": 0}},
    }
    return checked(Response, answer)
