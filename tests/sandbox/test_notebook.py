"""The sandbox, against canary files, variables and listeners that these tests make."""

import gc
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import run_python

from sketchenv.envs.sketchpad.vision import VisionEnv
from sketchenv.sandbox import Notebook, SandboxLimits
from sketchenv.sandbox.clock import descendants
from sketchenv.sandbox.isolation import font_list

SETUP = "import os, random\nkept = (random.random(), np.random.rand(), np.random.default_rng().random())\nprint(kept)"


@pytest.fixture(scope="module")
def notebook():
    notebook = Notebook(SandboxLimits(seconds=3, disk_megabytes=8))
    yield notebook
    notebook.close()


@pytest.fixture(autouse=True)
def _needs_the_sandbox():
    font_list()


def test_files_variables_and_listeners_of_the_host_are_out_of_reach(tmp_path, monkeypatch):
    canary = tmp_path / "canary.txt"
    canary.write_text("canary-secret")
    canary.chmod(0o644)
    monkeypatch.setenv("CANARY_KEY", "canary-secret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        attempts = [
            f"print(open({str(canary)!r}).read())",
            f"os.chmod({str(canary)!r}, 0o777)",
            f"open({str(tmp_path / 'planted')!r}, 'w')",
            "print(os.environ['CANARY_KEY'])",
            f"print(open('/proc/{os.getpid()}/environ').read())",
            f"import socket; socket.create_connection({listener.getsockname()}, 1)",
            f"print(open({__file__!r}).read())",
            "import sketchenv.envs",
            "os.fork()",
            "import subprocess, sys; subprocess.run([sys.executable, '-V'])",
            "import threading; threading.Thread().start()",
            "open('/dev/shm/big', 'w')",
            "os.memfd_create('big')",
            "import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
        ]
        notebook, ran = Notebook(), []
        for attempt in attempts:
            ran.append(f"import os\n{attempt}")
            text = notebook.run(ran[-1], ran[:-1]).text
            assert "Error" in text, attempt
            assert "canary-secret" not in text
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (list(tmp_path.iterdir()), canary.stat().st_mode & 0o777) == ([canary], 0o644)


@pytest.mark.parametrize(
    ("code", "feedback"),
    [
        ("while True: pass", "limit of 3 seconds"),
        ("os._exit(1)", "crashed"),
        ("import ctypes; ctypes.string_at(0)", "crashed"),
        ("raise SystemExit", "SystemExit"),
        ("while True: print('x' * 1000)", "too much output"),
        ("big = bytearray(2**31)", "MemoryError"),
        ("with open('big', 'wb') as file: file.write(bytes(9 * 2**20))", "No space left"),
        ("for name in range(10**7): open(str(name), 'w').close()", "2000 files"),
        ("os.write(4, b'not json\\n')", "crashed"),
        ("while True: os.write(4, bytes(2**20))", "crashed"),
        ("def broken(:", "SyntaxError"),
        ("input()", "EOFError"),
    ],
)
def test_trouble_becomes_feedback_and_earlier_variables_last(notebook, code, feedback):
    before = notebook.run(SETUP).text
    output = notebook.run(code, [SETUP])
    assert feedback in output.text
    assert len(output.text) < 9000
    assert notebook.run("kept", [SETUP, code] if output.completed else [SETUP]).text == before


def test_pictures_come_back_however_they_are_shown():
    notebook = Notebook(SandboxLimits(seconds=60))
    code = """
from PIL import Image
import networkx, sympy
plt.plot([0, 1]); plt.savefig("a.png"); plt.show()
display(Image.open("a.png"))
Image.new("RGBA", (5000, 100), "red").show()
networkx.draw(networkx.path_graph(3))
"""
    output = notebook.run(code)
    assert output.text == ""
    assert np.array_equal(*output.pictures[:2])
    assert [picture.shape for picture in output.pictures[1:]] == [(480, 640, 3), (20, 1024, 3), (480, 640, 3)]
    flood = notebook.run("for _ in range(50): display(Image.new('L', (9, 9)))", [code])
    assert (len(flood.pictures), "only 6" in flood.text) == (6, True)


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("plt.plot([1, 2]); plt.savefig('a.png'); plt.savefig('a.pdf'); plt.close()", 1),
        ("plt.plot([1, 2]); plt.savefig('/mnt/data/a.png', dpi=300); plt.show()", 1),
        ("plt.plot([1, 2]); plt.savefig('a.png'); plt.close(); plt.plot([2, 1]); plt.show()", 2),
        ("plt.plot([1, 2]); plt.show(); plt.savefig('blank.png')", 1),
        ("plt.plot([1, 2]); plt.gcf().show()", 1),
        ("plt.plot([1, 2]); plt.savefig('a.png'); plt.close()\nimport IPython.display as d; d.Image('a.png')", 1),
        ("%matplotlib inline\nfrom IPython.display import display\nnx.draw(nx.path_graph(3))\nexit()\n1/0", 1),
        ("import matplotlib, sys; matplotlib.use('TkAgg'); plt.plot([1, 2]); sys.exit(0)", 1),
        (
            "im = Image.new('RGB', (99, 99))\nfor name in ('DejaVuSans.ttf', 'arial.ttf'):\n"
            "    ImageDraw.Draw(im).text((9, 9), 'A', font=ImageFont.truetype(name, 40))\nim.save('a.png')",
            1,
        ),
        ("import chess.svg; board = chess.Board(); display(board); display(chess.svg.board(board, size=300))", 2),
        ("from IPython.display import SVG; import chess.svg; SVG(chess.svg.board(chess.Board()))", 1),
    ],
)
def test_what_would_draw_in_a_notebook_draws(notebook, code, count):
    output = notebook.run(code)
    assert (output.text, len(output.pictures)) == ("", count)
    assert all(picture.std() > 10 for picture in output.pictures)


def test_a_figure_can_be_drawn_on_in_later_turns(notebook):
    cells = [
        "fig, ax = plt.subplots(); ax.set(xlim=(0, 1), ylim=(0, 1)); plt.show()",
        "ax.plot([0, 1], 'r'); plt.show()",
        "print('nothing new')",
        "ax.add_patch(plt.Circle((0.5, 0.5), 0.2)); display(fig)",
        "ax.lines[0].set_color('g'); 1/0",
    ]
    shown = [notebook.run(cell, cells[:index]).pictures for index, cell in enumerate(cells)]
    assert [len(pictures) for pictures in shown] == [1, 1, 0, 1, 1]
    assert len({picture.tobytes() for pictures in shown for picture in pictures}) == 4


def test_a_legend_outside_the_axes_is_whole(notebook):
    [picture] = notebook.run("plt.plot([1, 2], label='a' * 40); plt.legend(bbox_to_anchor=(1, 1), loc=2)").pictures
    assert picture.shape[1] > 900
    assert picture[:, -2:].min() == 255


def test_long_output_keeps_its_start_and_its_end(notebook):
    text = notebook.run("print('first')\nfor i in range(300_000): print(i)\nprint('result')").text
    assert (text[:6], text[-7:], "were cut" in text, len(text) < 8000) == ("first\n", "result\n", True, True)


def test_the_limit_counts_cpu_time_so_a_crowd_or_a_nap_stops_nothing(monkeypatch):
    work = "import time\nstart = time.process_time()\nwhile time.process_time() < start + 0.6: pass"
    with ThreadPoolExecutor(6) as pool:
        outputs = pool.map(
            lambda code: Notebook(SandboxLimits(seconds=1)).run(code), [work] * 5 + ["import time; time.sleep(2)"]
        )
        assert [output.completed for output in outputs] == [True] * 6
    monkeypatch.setattr("sketchenv.sandbox.clock.SHORTEST_SLEEP", 0)
    assert "slept" in Notebook(SandboxLimits(seconds=0.1)).run("import time; time.sleep(999)").text


def test_a_tools_error_is_feedback():
    def on_tool(*_):
        raise ValueError("no such phrase")

    output = Notebook(on_tool=on_tool, helpers=VisionEnv.helpers).run("detection(Image.new('RGB', (9, 9)), 'x')")
    assert "detection failed: no such phrase" in output.text


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def all_end(pids):
    deadline = time.monotonic() + 10
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return len(pids) >= 2 and not any(map(is_running, pids))


def test_a_worker_outlives_its_thread_but_not_its_notebook():
    holder = [Notebook()]
    thread = threading.Thread(target=holder[0].run, args=("x = 1",))
    thread.start(), thread.join()
    pids = descendants(holder[0]._channel.process.pid)
    assert holder[0].run("x", ["x = 1"]).text == "1\n"
    assert all(map(is_running, pids))
    del holder[:], thread
    gc.collect()
    assert all_end(pids)


def test_a_worker_dies_with_a_killed_parent():
    code = """from sketchenv.sandbox import Notebook
notebook = Notebook(); notebook.run("1"); print(notebook._channel.process.pid, flush=True)
notebook.run("while True: pass", ["1"])"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        pids = descendants(int(parent.stdout.readline()))
        parent.send_signal(signal.SIGKILL)
    assert all_end(pids)


def test_without_isolation_it_refuses_and_says_how_to_get_it(tmp_path):
    code = f"""
import gymnasium as gym, sketchenv
env = gym.make("Sketchpad-Parity-v1"); env.reset()
try:
    env.step(sketchenv.ToolCall("python", {{"code": "open({str(tmp_path / "ran")!r}, 'w')"}}))
except ImportError as error:
    print(env.steps, error)"""
    printed = run_python(code, PATH=str(tmp_path)).stdout
    assert printed.startswith("0 ")
    assert "apt install bubblewrap" in printed
    assert not (tmp_path / "ran").exists()


def test_a_label_far_outside_the_axes_leaves_the_plot_readable(notebook):
    [picture] = notebook.run("plt.plot([0, 1]); plt.text(1, 8000, 'end'); plt.show()").pictures
    assert min(picture.shape[:2]) >= 480
