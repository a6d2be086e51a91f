import base64
import sys

import anyio
import gymnasium as gym
import numpy as np
import pytest
from helpers import ENV_IDS, TESTS, id_of
from mcp import Client, StdioServerParameters

from sketchenv.canvas.images import decode_png
from sketchenv.core.baselines import expert_moves
from sketchenv.evaluation.task_queue import TaskQueue
from sketchenv.integrations.mcp_server import build_server
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.settings import RunSettings
from sketchenv.tools import ToolCall
from sketchenv.wrappers import ChatWrapper

ENV, MAZE = "Easel-Programmatic-v0", id_of("Maze")


def last_picture(result):
    return decode_png(base64.b64decode([block for block in result.content if block.type == "image"][-1].data))


def test_a_client_plays_over_stdio_and_is_recorded(tmp_path):
    twin = gym.make(ENV, split="test", budget=3)
    twin.reset(options={"task": 4})
    arguments = [
        "-m",
        "sketchenv",
        "mcp",
        ENV,
        "--task",
        "4",
        "--task",
        "5",
        "--set",
        "budget=3",
        "--out",
        str(tmp_path),
    ]

    async def play():
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["look", "brush_stroke", "next_task"]
            assert (await client.call_tool("next_task")).is_error
            refused = await client.call_tool("brush_stroke", {"start": [5000, 0]})
            assert refused.is_error
            assert "lacks" in refused.content[0].text
            twin.step(np.zeros(13))
            while twin.running:
                call = twin.expert(effort=0.05)
                result = await client.call_tool(call.tool, call.arguments)
                assert np.array_equal(last_picture(result), twin.step(call)[0]["canvas"])
            assert "over" in (await client.call_tool(call.tool, call.arguments)).content[0].text
            assert (last_picture(await client.call_tool("next_task")) == 255).all()

    anyio.run(play)
    episode = RunFolder(tmp_path).episode(ENV, 4)
    assert (episode.metrics, [step.invalid for step in episode.steps]) == (twin.metrics, [True, False, False])


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_every_env_is_served_and_concurrent_calls_are_all_recorded(tmp_path, env_id):
    queue = TaskQueue(RunFolder(tmp_path), RunSettings(agent="mcp", tasks={env_id: [0]}, chat={"history": 0}))

    async def play():
        async with Client(build_server(queue)) as client:
            assert queue.session.env.instruction() in (await client.call_tool("look")).content[0].text
            async with anyio.create_task_group() as group:
                for _ in range(4):
                    group.start_soon(client.call_tool, queue.session.env.tools[0].name, {"nonsense": 1})

    anyio.run(play)
    assert len(list(RunFolder(tmp_path).episode(env_id, 0).frames())) == 5


def test_an_env_from_the_docs_is_served(tmp_path):
    arguments = ["-m", "sketchenv", "mcp", "new_env:LargerDisc-v0", "--out", str(tmp_path)]

    async def play():
        server = StdioServerParameters(command=sys.executable, args=arguments, cwd=TESTS.parent / "examples")
        async with Client(server) as client:
            return await client.call_tool("point", {"at": [0, 0]})

    assert "Not there" in anyio.run(play).content[0].text


def test_an_unclear_answer_is_asked_for_again_and_look_still_shows_the_task(tmp_path):
    parity, options = "Sketchpad-Parity-v1", {"budget": 1, "pad": "tools"}
    settings = RunSettings(agent="mcp", tasks={parity: [0]}, options=options, chat={"history": 0})
    queue = TaskQueue(RunFolder(tmp_path), settings)
    env = queue.session.env

    async def play():
        async with Client(build_server(queue)) as client:
            assert "one word" in (await client.call_tool("answer", {"answer": "It is even"})).content[0].text
            assert env.instruction() in (await client.call_tool("look")).content[0].text
            await client.call_tool("answer", dict(env.expert().arguments))

    with queue.folder.claim(settings):
        anyio.run(play)
    assert RunFolder(tmp_path).episode(parity, 0).metrics["score"] == 1


def called(folder, chat, *calls):
    """The tools that a server on a maze lists, and the results of these `calls`. Each use of this is a restart."""
    settings = RunSettings(agent="mcp", tasks={MAZE: [0]}, chat={"history": 0, **chat})

    async def play():
        async with Client(build_server(TaskQueue(folder, settings))) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            return names, [await client.call_tool(call.tool, call.arguments) for call in calls]

    with folder.claim(settings):
        return anyio.run(play)


def test_a_path_and_other_calls_share_a_turn(tmp_path):
    chat = ChatWrapper(gym.make(MAZE, split="test"), calls=4)
    chat.reset(options={"task": 0})
    route, submit = chat.turns.shortened(expert_moves(chat.unwrapped))
    undo = {"name": "undo"}
    calls = [
        ToolCall("in_one_turn", {"calls": [undo, undo]}),
        ToolCall("in_one_turn", {"calls": 3}),
        ToolCall(
            "in_one_turn", {"calls": [{"name": call.tool, "arguments": call.arguments} for call in (route, submit)]}
        ),
    ]
    names, results = called(folder := RunFolder(tmp_path), {"calls": 4}, *calls)
    assert names == ["look", "brush_stroke", "undo", "submit", "path", "in_one_turn"]
    assert [result.is_error for result in results] == [True, True, False]
    assert "Move 1 of 2 was refused" in results[0].content[0].text
    episode = folder.episode(MAZE, 0)
    assert (episode.metrics["score"], len(episode.turns), episode.ending) == (1, 3, "done")


def test_a_restart_gives_no_turn_back(tmp_path):
    folder, chat = RunFolder(tmp_path), {"zoom": True, "turns": 5}
    zoom, look = ToolCall("zoom", {"box": [0, 0, 300, 300]}), ToolCall("look")
    called(folder, chat, zoom)
    called(folder, chat, ToolCall("undo"), ToolCall("zoom"))
    _, [before] = called(folder, chat, zoom)
    _, [after, last] = called(folder, chat, look, zoom)
    assert np.array_equal(last_picture(before), last_picture(after))
    assert "Turn 5 of 5" in after.content[-1].text and "over" in last.content[-1].text
    episode = folder.episode(MAZE, 0)
    assert (episode.ending, [bool(turn.reply.view) for turn in episode.turns]) == ("turns", [1, 0, 0, 1, 1])
    assert not folder.names("looks/*/*")
