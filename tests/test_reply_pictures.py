import json

import gymnasium as gym
import jsonschema
import numpy as np
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming, MessageCreateParamsStreaming
from genai_prices.data_snapshot import get_snapshot
from model_server import anthropic_answer, serving
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.image_edit_params import ImageEditParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from picture_answers import as_part, chat_answer, data_part, edit_answer, encoded, tool_answer
from PIL import Image
from pydantic import TypeAdapter

from sketchenv.canvas.images import decode_png
from sketchenv.chat.messages import Reply, message
from sketchenv.models import Declined, ProviderRefusal, connect, reply_pictures
from sketchenv.models.image_requests import most_picture_tokens
from sketchenv.models.prices import ListedPrice, dearest, given_price, listed_price
from sketchenv.models.tokens import Tokens
from sketchenv.wrappers import ChatWrapper

PAGE = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)
PICTURE, ASK = Image.fromarray(PAGE), [message("user", ["Draw é.", PAGE])]
BLOCKED = {"type": "image_generation_user_error", "code": "moderation_blocked", "message": "No."}


def reply_to(answer, name="openai:m", **options):
    with serving(lambda request: answer) as server:
        reply = connect(name, base_url=server.url, **options).complete(ASK)
    assert server.count == 1
    return reply


def in_content(*parts):
    status, answer = chat_answer()
    answer["choices"][0]["message"]["content"] = list(parts)  # which OpenAI's own type does not allow
    return status, answer


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("openai:m", chat_answer(images=[data_part(PICTURE)])),
        ("openai:m", chat_answer(f"![image]({data_part(PICTURE)['image_url']['url']})")),
        ("openai:m", in_content({"type": "text", "text": "Here."}, data_part(PICTURE))),
        ("openai-responses:m", tool_answer(encoded(PICTURE))),
        ("openai-image:m", edit_answer({"b64_json": encoded(PICTURE)})),
    ],
)
def test_a_picture_is_kept_exactly_even_if_its_text_holds_the_key(name, answer, monkeypatch):
    monkeypatch.setenv("KEY", "iVBORw0KGgo")  # with which every PNG begins
    reply = reply_to(answer, name, api_key_env="KEY")
    assert (len(reply.images), reply.pictures, reply.notes, "base64" in reply.text) == (1, 0, [], False)
    assert np.array_equal(reply.images[0], PAGE)


@pytest.mark.parametrize(
    ("part", "note"),
    [
        (as_part("data:image/png;base64,not base64!"), "corrupt"),
        (as_part(encoded(PICTURE)[:2000]), "corrupt"),
        (data_part(PICTURE, "TIFF"), "corrupt"),
        ({"type": "image_url", "image_url": 3}, "corrupt"),
        (None, "corrupt"),
        (data_part(Image.new("1", (5000, 4001))), "20,000,000 pixels"),
    ],
)
def test_a_bad_picture_loses_nothing_else_of_its_reply(part, note):
    reply = reply_to(chat_answer("Here.", images=[data_part(PICTURE, "JPEG"), part]))
    assert (reply.text, len(reply.images), reply.pictures, reply.output_tokens) == ("Here.", 1, 1, 1300)
    assert note in "".join(reply.notes)


def test_too_many_pictures_or_bytes_are_counted(monkeypatch):
    shades = [data_part(Image.new("L", (40, 40), shade)) for shade in range(7)]
    reply = reply_to(chat_answer(images=shades))
    assert ([each.getpixel((0, 0))[0] for each in reply.images], reply.pictures) == ([3, 4, 5, 6], 3)
    assert reply.notes == [reply_pictures.TOO_MANY]
    monkeypatch.setattr(reply_pictures, "MOST_BYTES", 1000)
    assert reply_to(chat_answer(images=[data_part(PICTURE)])).notes == [reply_pictures.TOO_LARGE]


def test_a_link_is_counted_and_never_fetched():
    with serving(lambda request: "") as elsewhere:
        elsewhere.verify_request = lambda *connection: connections.append(connection)
        connections, link = [], f"{elsewhere.url}/page.png"
        replies = [
            reply_to(chat_answer(images=[as_part(link)])),
            reply_to(edit_answer({"url": link}), "openai-image:m"),
        ]
    assert [(reply.images, reply.pictures, reply.notes) for reply in replies] == [([], 1, [reply_pictures.A_LINK])] * 2
    assert connections == []


def test_a_tiny_picture_that_a_language_model_recites_is_no_drawing():
    usage = {"prompt_tokens": 5, "completion_tokens": 60, "total_tokens": 65}
    reply = reply_to(chat_answer(data_part(Image.new("RGB", (1, 1)))["image_url"]["url"], usage))
    assert (reply.images, reply.pictures, reply.image_output_tokens) == ([], 1, 0)


def test_an_edit_is_a_form_of_the_sdks_own_type():
    with serving(lambda request: edit_answer({"b64_json": encoded(PICTURE, "WEBP")})) as server:
        model = connect("openai-image:m", base_url=server.url, extra={"quality": "low", "output_compression": 90})
        reply, form = model.complete(ASK), server.last_request
        assert form.keys() <= ImageEditParamsNonStreaming.__annotations__.keys()
        TypeAdapter(list[ImageEditParamsNonStreaming], config={"arbitrary_types_allowed": True}).validate_python([form])
        assert (server.last_path, np.array_equal(decode_png(form.pop("image")), PAGE)) == ("/images/edits", True)
        assert form == {
            "model": "m",
            "prompt": "Draw é.",
            "size": "1024x1024",
            "quality": "low",
            "output_compression": "90",
        }
        assert (reply.input_tokens, reply.image_input_tokens, reply.image_output_tokens) == (1200, 1000, 4000)
        model.complete([message("user", ["Draw.", PAGE[:40]])])
        assert "size" not in server.last_request
        with pytest.raises(ProviderRefusal, match="needs a picture"):
            model.complete([message("user", ["Draw."])])


def test_an_edit_is_retried_and_its_errors_hide_the_key(monkeypatch):
    monkeypatch.setenv("KEY", "sk-secret")
    answers = [(429, {}), (200, {"data": None}), (200, "<html>"), edit_answer({"b64_json": encoded(PICTURE)})]
    monkeypatch.setattr("sketchenv.models.base._BACKOFF", lambda state: 0)
    with serving(lambda request: answers.pop(0) if answers else (401, {"error": "sk-secret is wrong"})) as server:
        model = connect("openai-image:m", base_url=server.url, api_key_env="KEY")
        assert (len(model.complete(ASK).images), server.count) == (1, 4)
        with pytest.raises(ProviderRefusal, match=r"\*{9} is wrong"):
            model.complete(ASK)


@pytest.mark.parametrize(
    ("name", "answer"),
    [("openai-image:m", (400, {"error": BLOCKED})), ("openai-responses:m", tool_answer(None, None, BLOCKED))],
)
def test_a_picture_that_moderation_blocks_is_declined(name, answer):
    with pytest.raises(Declined):
        reply_to(answer, name, retries=0)


@pytest.mark.parametrize(
    ("name", "options", "kind", "own_tool"),
    [
        ("openai:m", {}, CompletionCreateParamsNonStreaming, {"type": "custom", "custom": {"name": "x"}}),
        ("openai-responses:m", {}, ResponseCreateParamsNonStreaming, {"type": "image_generation"}),
        ("anthropic:m", {"max_tokens": 99}, MessageCreateParamsNonStreaming, {"type": "bash_20250124", "name": "bash"}),
        ("anthropic:m", {}, MessageCreateParamsStreaming, {"type": "bash_20250124", "name": "bash"}),
    ],
)
def test_native_tools_join_the_users_and_may_be_called_side_by_side(name, options, kind, own_tool):
    chat = ChatWrapper(gym.make("Easel-CircleOutline-v0"), calls=8, zoom=True, native_tools=True)
    messages, _ = chat.reset(seed=0)
    with serving(lambda request: '{"tool": "undo"}') as server:
        model = connect(name, base_url=server.url, extra={"tools": [own_tool], "user": "me"}, **options)
        model.complete(messages, chat.offered_tools)
    request = server.last_request
    adapter = TypeAdapter(kind)  # which must outlive the lazy check of a list
    assert len(list(adapter.validate_python(request)["tools"])) == 6
    *ours, theirs = request["tools"]
    assert (theirs, request["user"]) == (own_tool, "me")
    assert not {"parallel_tool_calls", "tool_choice"} & request.keys()  # both APIs allow it unless these forbid it
    declared = {each["name"]: each for each in (tool.get("function", tool) for tool in ours)}
    assert list(declared) == ["brush_stroke", "undo", "submit", "path", "zoom"]
    schema = declared["path"].get("parameters") or declared["path"]["input_schema"]
    jsonschema.Draft202012Validator.check_schema(schema)
    jsonschema.validate({"points": [[1, 2], [3, 4]]}, schema)
    assert (
        schema["properties"]["points"]["items"]["items"]["type"] == "integer"
    )  # OpenAI refuses an array without items


def test_parallel_calls_are_all_played():
    calls = {"path": {"points": [[10, 10], [90, 10], [90, 90]]}, "undo": {}, "zoom": {"box": [0, 0, 250, 250]}}
    functions = [{"name": name, "arguments": json.dumps(values)} for name, values in calls.items()]
    blocks = [{"type": "tool_use", "id": name, "name": name, "input": values} for name, values in calls.items()]
    for reply in (
        reply_to(chat_answer(tool_calls=[{"id": "1", "type": "function", "function": each} for each in functions])),
        reply_to((200, anthropic_answer("", None) | {"content": blocks}), "anthropic:m", max_tokens=99),
    ):
        chat = ChatWrapper(gym.make("Easel-CircleOutline-v0"), calls=8, zoom=True, native_tools=True)
        chat.reset(seed=0)
        chat.step(reply)
        assert (chat.unwrapped.steps, list(chat.view)) == (3, [0, 0, 250, 250])


MIXED = Reply(input_tokens=1200, image_input_tokens=1000, output_tokens=4100, image_output_tokens=4000)


@pytest.mark.parametrize(
    ("name", "server", "per_million"),
    [
        ("openai-image:gpt-image-1.5", "", 200 * 5 + 1000 * 8 + 100 * 10 + 4000 * 32),
        ("openai-image:gpt-image-2", "", 200 * 5 + 1000 * 8 + 4100 * 30),
        ("openai:google/gemini-2.5-flash-image", "openrouter.ai/api/v1", 1200 * 0.3 + 100 * 2.5 + 4000 * 30),
    ],
)
def test_pictures_have_their_own_listed_rates(name, server, per_million):
    price = listed_price(name, server)  # which asks no server
    assert price.dollars(MIXED) == pytest.approx(per_million / 1e6)
    assert dearest(price, Tokens(1200, 4100)) >= price.dollars(MIXED)


def test_given_rates_for_pictures_replace_those_for_text():
    assert given_price([5, 10], "openai:m", None).dollars(MIXED) == pytest.approx(0.047)
    price = given_price([5, 10, 1, 5, 8, 32], "openai:m", None)
    assert price.dollars(MIXED) == pytest.approx(0.138)
    assert dearest(price, Tokens(1000, 1000)) == pytest.approx(0.04)


def test_every_listed_rate_for_pictures_takes_tokens_of_all_kinds_at_once():
    reply = MIXED.model_copy(update={"cached_tokens": 300, "cache_write_tokens": 50, "reasoning_tokens": 200})
    models = [(maker, model) for maker in get_snapshot().providers for model in maker.models]
    costs = [ListedPrice(*each, {}).dollars(reply) for each in models if "image" in repr(each[1].prices)]
    assert len(costs) > 10
    assert min(costs) > 0


@pytest.mark.parametrize(
    ("size", "published"), [("1024x1024", 7024), ("1024x1536", 6240), ("3840x2160", 13_342), ("auto", 23_718)]
)
def test_the_worst_case_covers_the_dearest_known_picture(size, published):
    assert published < most_picture_tokens({"size": size}) < 2.1 * published
