"""The simulated GPU changes torch for good, so it gets a process of its own."""

import pytest
import torch
from helpers import TESTS, run_python

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the CUDA tests run here as they are")

FAULTS = """
import pytest, torch, simulated_gpu
simulated_gpu.install()
ours, hosts = torch.ones(3, device="cuda"), torch.ones(3)

for mix in (lambda: ours + hosts, lambda: hosts[ours.long()], lambda: torch.stack([ours[0], hosts[0]]), ours.numpy):
    pytest.raises((RuntimeError, TypeError), mix)

for wait in (ours.tolist, ours.nonzero, hosts.cuda, lambda: bool(ours[0]), lambda: ours[ours > 0], lambda: ours[[0]]):
    wait()
    with pytest.raises(RuntimeError, match="waits"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        wait()

graph, factor = torch.cuda.CUDAGraph(), 2
with torch.cuda.graph(graph):
    total = ours.mul_(factor).sum()
factor = 5
graph.replay(), graph.replay()
assert total.item() == 12
"""


def test_it_refuses_what_a_gpu_would_and_replays_no_python():
    run_python(FAULTS)


def test_steps_and_training_never_wait_for_it_and_their_graphs_replay():
    files = [str(TESTS / name) for name in ("training/test_devices.py", "vector/test_fused.py")]
    arguments = [*files, "-q", "-m", "cuda", "-k", "wait or graph or reported", "-p", "no:cacheprovider"]
    done = run_python(f"import pytest; assert not pytest.main({arguments})", SKETCHENV_SIMULATED_GPU="1")
    assert " passed" in done.stdout and "skipped" not in done.stdout
