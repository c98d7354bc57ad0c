"""Peak memory of `compare` and `import` as samples files grow, beside parsing the files whole.

Usage: python -m benchmarks.samples_memory
"""

import json
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import QUANTFRONT, measure

SIZES = (1_400, 14_000, 140_000)
WHOLE = "import json, sys; runs = [list(map(json.loads, open(p))) for p in sys.argv[1:]]"
SPEC = {"model": "m", "objective": "memory", "family": "fp8", "benchmarks": "t", "mode": "track"}


def write_samples(path: Path, count: int, seed: int) -> None:
    """Write an lm-eval samples file of about 4 kB an item, as a 5-shot generative task logs."""
    flips, context = random.Random(seed), "A worked example, and its answer. " * 100
    path.parent.mkdir()
    with path.open("w") as stream:
        for number in range(count):
            answer = " ".join(str(flips.randrange(1000)) for _ in range(60))
            sample = {
                "doc_id": number,
                "doc": {"question": f"Question {number}"},
                "arguments": {"gen_args_0": {"arg_0": f"{context}{number}", "arg_1": {}}},
                "resps": [[answer]],
                "metrics": ["exact_match"],
                "exact_match": float((number % 3 > 0) != (flips.random() < 0.02)),
            }
            stream.write(json.dumps(sample) + "\n")


def main() -> None:
    print("| Items | Each file | `compare` | `import` | Parsed whole |\n|---|---|---|---|---|")
    for count in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch)
            files = [home / side / "samples_t.jsonl" for side in ("baseline", "candidate")]
            for seed, path in enumerate(files):
                write_samples(path, count, seed)
            (home / "spec.json").write_text(json.dumps(SPEC))
            commands = (
                [QUANTFRONT, "search", home / "spec.json"],
                [QUANTFRONT, "compare", *files],
                [QUANTFRONT, "import", 1, files[1], "--baseline", files[0]],
                [sys.executable, "-c", WHOLE, *files],
            )
            _, *cells = (str(measure(c, {"QUANTFRONT_HOME": scratch}, (0, 3))) for c in commands)
            print(f"| {count:,} | {files[0].stat().st_size / 1e6:.0f} MB | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
