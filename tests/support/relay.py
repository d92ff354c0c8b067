"""Passes connections from one loopback port to another. Killing it is a server going away.

It is a process of its own, because rasterio holds the GIL through some of its requests.
"""

import asyncio
import subprocess
import sys
from contextlib import contextmanager, suppress


@contextmanager
def relay(port, target):
    from tests.support.s3 import wait_for_port

    with subprocess.Popen([sys.executable, "-I", __file__, str(port), str(target)]) as process:
        try:
            wait_for_port(port, process)
            yield process
        finally:
            process.kill()


async def _pass_on(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()


async def _serve(port, target):
    async def join(near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(_pass_on(near_reader, far_writer), _pass_on(far_reader, near_writer))

    server = await asyncio.start_server(join, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(*map(int, sys.argv[1:])))
