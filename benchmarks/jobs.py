"""What the benchmarks of envs and wrappers share. A job does some work, and returns how many units that was."""

from timing import Row, microseconds

NATURAL = "Easel-Natural-v0"


def repeated(work, count):
    def job():
        for _ in range(count):
            work()
        return count

    return job


def copying(env, count=200):
    """A job that copies an env's observation."""
    observation = env.reset(seed=0)[0]
    return repeated(lambda: [array.copy() for array in observation.values()], count)


def beside_first(jobs, size, rounds=3):
    """The `Row` of each job but the first, beside that one. All are timed in turns."""
    (beside, base), *others = microseconds(jobs, rounds).items()
    for feature, cost in others:
        yield Row(feature, size, cost, "us", cost / base, beside)
