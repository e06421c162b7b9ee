"""``python -m benchmarks [NAME...]`` prints each measured ratio beside its target.

A benchmark is a module ``bench_NAME.py`` whose ``rows()`` yields rows.
"""

import subprocess
import sys
from pathlib import Path

SHOW = "from benchmarks.bench_{} import rows\nfor row in rows(): print(row, flush=True)"


def main(names: list[str]) -> None:
    known = sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*")
    )
    if set(names) - set(known):
        sys.exit(f"The benchmarks are: {', '.join(known)}.")
    print("| Work | Baseline | Measured | Target | Met | Detail |\n|---|---|---|---|---|---|")
    sys.stdout.flush()
    for name in names or known:
        # A process each, so that none runs on the heap that another has left.
        subprocess.run([sys.executable, "-c", SHOW.format(name)], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
