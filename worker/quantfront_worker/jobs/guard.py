"""Runs a command, and kills its whole process group once the worker is gone or silent.

Usage: guard.py SECONDS INPUT COMMAND... as the leader of a new session. INPUT is the descriptor
that the command reads. The worker writes to standard input on every heartbeat.

This is a process of its own because a child outlives a `kill -9` of its parent, and a watcher
thread would stall while C code holds the GIL.
"""

import os
import select
import signal
import subprocess
import sys
import time


def main(patience: float, command_input: int, command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=command_input)
    heard = time.monotonic()
    while (status := child.poll()) is None:
        if select.select([0], [], [], 0.05)[0]:
            heard = time.monotonic() if os.read(0, 4096) else -float("inf")
        if time.monotonic() - heard > patience:
            os.killpg(0, signal.SIGKILL)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
