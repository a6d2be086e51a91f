"""A warm turn that draws a plot, in the sandbox and outside it: python benchmarks/sandbox.py"""

import io

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
from timing import microseconds, steady_allocator

from sketchenv import ToolCall

CODE = "x = np.linspace(-3, 3, 200)\nplt.plot(x, np.sin(x) * x)\nplt.grid()\n"

if __name__ == "__main__":
    steady_allocator()
    plt.switch_backend("agg")
    env = gym.make("Sketchpad-Parity-v1", budget=1000)
    env.reset(seed=0)

    def outside():
        for _ in range(10):
            exec(CODE, {"np": np, "plt": plt})
            plt.savefig(io.BytesIO(), format="png")
            plt.close()
        return 10

    def inside():
        return sum(
            len(env.step(ToolCall("python", {"code": CODE + "plt.show()"}))[4]["evidence"]["pictures"])
            for _ in range(10)
        )

    cost = microseconds({"outside": outside, "inside": inside})
    print(f"outside, to a PNG {cost['outside'] / 1000:.1f} ms; a whole env step {cost['inside'] / 1000:.1f} ms")
    print(f"ratio {cost['inside'] / cost['outside']:.2f}")
