"""Every feature through each interface that users call, beside what it should cost.

python benchmarks/interfaces [PART ...]

Each part is a module here, and its `rows()` yields a `Row` for each feature at each size. The worst gaps come last.
"""

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from timing import steady_allocator

PARTS = sorted(file.stem for file in Path(__file__).parent.glob("[a-z]*.py"))
WORST = 10


def show(row):
    print(
        f"  {row.feature:44}{row.size:26}{row.cost:12,.1f} {row.unit:3}{row.ratio:8.2f} times {row.beside}", flush=True
    )


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"{min(unknown)} is no part. They are {', '.join(PARTS)}")
    steady_allocator()
    rows = []
    for part in sys.argv[1:] or PARTS:
        print(f"\n{part}")
        for row in importlib.import_module(part).rows():
            rows.append(row)
            show(row)
    print("\nThe worst gaps")
    for row in sorted(rows, key=lambda row: -row.ratio)[:WORST]:
        show(row)
