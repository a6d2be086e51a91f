"""A kill in the middle of a write leaves a draft, which must not stay for good."""

import os
import subprocess
import sys

from sketchenv.runs.folder import RunFolder
from sketchenv.util.files import replace_file

KILLED = """
import os, runpy, sys
runpy.run_path(sys.argv[1])["replace_file"](sys.argv[2], (os._exit(9) for _ in "x"))
"""


def kill_while_writing(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, "-c", KILLED, replace_file.__code__.co_filename, file])
    return max(file.parent.glob(".*.draft"), key=os.path.getmtime)


def test_a_folders_next_holder_removes_drafts_but_not_those_of_a_run_within(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"old")
    (tmp_path / ".notes.draft").write_text("the user's")
    with RunFolder(tmp_path / "other").lock():
        others = kill_while_writing(tmp_path / "other" / "checkpoint.pt")
        drafts = [kill_while_writing(tmp_path / name) for name in ("checkpoint.pt", "episodes/id/0.jsonl")]
        with RunFolder(tmp_path).lock():
            assert [draft.exists() for draft in (*drafts, others)] == [False, False, True]
    assert [(tmp_path / name).read_text() for name in ("checkpoint.pt", ".notes.draft")] == ["old", "the user's"]


def test_a_later_write_beside_it_removes_an_old_draft_but_not_one_in_use(tmp_path):
    os.utime(old := kill_while_writing(tmp_path / "a.gif"), (0, 0))
    recent = kill_while_writing(tmp_path / "b.gif")
    replace_file(tmp_path / "c.gif", b"")
    assert (old.exists(), recent.exists()) == (False, True)
