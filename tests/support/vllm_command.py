"""Stands in for `vllm serve`, by relaying to a server that the test has started.

STAND_INS maps each folder to a port. With --dtype=float16, that of "broken" is taken.
With --dtype=float32, it dies once it has started.
"""

import argparse
import asyncio
import itertools
import json
import os
from pathlib import Path


async def pipe(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()


async def main(options):
    name = "broken" if options.dtype == "float16" else options.folder
    port = json.loads(os.environ["STAND_INS"])[name]

    connections = itertools.count()

    async def relay(reader, writer):
        if options.dtype == "float32" and next(connections):
            os._exit(1)
        answer, question = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(reader, question), pipe(answer, writer))

    size = (Path(options.folder) / "model.safetensors").stat().st_size
    print(f"Model loading took {size / 2**30:.9f} GiB", flush=True)
    await (await asyncio.start_server(relay, options.host, options.port)).serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in ("folder", "--host", "--port", "--tensor-parallel-size", "--dtype"):
        parser.add_argument(flag)
    asyncio.run(main(parser.parse_args()))
