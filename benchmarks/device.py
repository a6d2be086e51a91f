"""The tensor batch's steps a second, scores and resets included: python benchmarks/device.py [DEVICE] [ENVS]

It first checks the compiled step against the array batch. The default is 4,096 envs on a GPU, or 64 on the CPU.
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from timing import batch_stepping, microseconds

ENV_ID = "Easel-Natural-v0"
DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cuda" if torch.cuda.is_available() else "cpu"
ON_GPU = DEVICE.startswith("cuda")
COUNT = int(sys.argv[2]) if len(sys.argv) > 2 else 4096 if ON_GPU else 64
STEPS = 128 if ON_GPU else 4


def started(**options):
    envs = gym.make_vec(ENV_ID, COUNT, autoreset_mode="SameStep", **options)
    envs.reset(seed=0)
    return envs


def check(envs, actions):
    expected, pixels, rewards = started(), [], []
    for action in actions[:4]:
        ours, theirs = envs.step(action), expected.step(action.cpu().numpy())
        pixels.append((ours[0]["canvas"].cpu().numpy() != theirs[0]["canvas"]).mean())
        rewards.append(np.abs(ours[1].cpu().numpy() - theirs[1]).max())
    print(f"Against the array batch: {max(pixels):.1e} of the values differ, and rewards by {max(rewards):.1e} at most")


def stepping(step, actions):
    def job():
        for action in actions:
            step(action)
        if ON_GPU:
            torch.cuda.synchronize(DEVICE)
        return len(actions) * COUNT

    return job


def as_cuda_graph(envs, actions):
    """A step as one launch. Its results land in the same tensors every time."""
    graph, fixed_actions = torch.cuda.CUDAGraph(), actions[0].clone()
    with torch.cuda.graph(graph):
        envs.step(fixed_actions)
    return lambda action: (fixed_actions.copy_(action), graph.replay())


def report(jobs):
    for name, cost in microseconds(jobs, rounds=3).items():
        print(f"  {name:40}{1e6 / cost:14,.0f} steps a second")


print(f"{COUNT} envs at 128 px on {torch.cuda.get_device_name(DEVICE) if ON_GPU else DEVICE}")
compiled, actions = started(device=DEVICE, compile=True), torch.rand(STEPS, COUNT, 13, device=DEVICE)
check(compiled, actions)
report(
    {
        "The array batch, on the CPU": batch_stepping(ENV_ID, COUNT, 16),
        "The tensor batch, not compiled": stepping(started(device=DEVICE, compile=False).step, actions[:4]),
        "The tensor batch, compiled": stepping(compiled.step, actions),
    }
)
refreshing = microseconds({"bank": lambda: compiled.refresh_bank() or compiled.bank.size}, rounds=1)
print(f"  To fill the bank takes {refreshing['bank'] / 1000:.2f} ms a task")
if ON_GPU:
    report({"The same in a CUDA graph": stepping(as_cuda_graph(compiled, actions), actions)})
