"""Takes the arguments of `vllm serve`, and starts `transformers serve` in its place."""

import argparse
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in ("folder", "--host", "--port", "--tensor-parallel-size"):
        parser.add_argument(flag)
    given, program = parser.parse_args(), Path(sys.executable).with_name("transformers")
    address = ["--host", given.host, "--port", given.port]
    os.execv(program, [program, "serve", given.folder, "--device", "cpu", *address])
