"""Time, memory and disk of EASEL-Data, and what a second worker adds: python benchmarks/dataset.py [COUNT]"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def build(count, workers):
    with tempfile.TemporaryDirectory() as out:
        start, command = time.perf_counter(), f"-m sketchenv dataset --count {count} --workers {workers} --out {out}"
        process = subprocess.Popen(
            [sys.executable, *command.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        disk = sum(path.stat().st_blocks * 512 for path in Path(out).rglob("*"))
        return time.perf_counter() - start, usage.ru_maxrss / 1024, disk / 1e6


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    build(1, 1)  # compiles, if need be
    (one, _, _), (two, small_memory, _) = build(28, 1), build(28, 2)
    print(f"28 references: {one:.0f} s on one worker, {two:.0f} s on two ({one / two:.2f}x), {small_memory:.0f} MB")
    seconds, memory, disk = build(count, 2)
    print(f"{count} references on two workers: {seconds:.0f} s, {memory:.0f} MB of memory, {disk:.0f} MB of disk")
    print(f"projected to 11,000: {seconds * 11_000 / count / 3600:.1f} h, {disk * 11 / count:.1f} GB")
