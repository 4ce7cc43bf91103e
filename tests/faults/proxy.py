"""A TCP proxy on loopback whose link can be cut, stalled or delayed."""

import asyncio
import threading
from contextlib import contextmanager, suppress
from functools import cache


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _run(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result(10)


class Proxy:
    def __init__(self, port):
        self.upstream_port = port
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._delay = 0
        self._writers = set()
        self.port = 0
        _run(self._listen())
        self.address = f"127.0.0.1:{self.port}"

    @contextmanager
    def cut(self):
        """Open connections break, and new ones are refused."""
        self.stop()
        yield
        _run(self._listen())

    @contextmanager
    def stalled(self):
        """Nothing breaks and nothing passes. What was sent meanwhile arrives afterwards."""
        _loop().call_soon_threadsafe(self._flowing.clear)
        yield
        _loop().call_soon_threadsafe(self._flowing.set)

    @contextmanager
    def delayed(self, seconds):
        self._delay = seconds
        yield
        self._delay = 0

    def break_connections(self):
        """New ones are still taken."""

        async def abort():
            for writer in list(self._writers):
                writer.transport.abort()

        _run(abort())

    def stop(self):
        _loop().call_soon_threadsafe(self._server.close)
        self.break_connections()

    async def _listen(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port, backlog=1024)
        self.port = self._server.sockets[0].getsockname()[1]

    async def _serve(self, client_reader, client_writer):
        writers = {client_writer}
        with suppress(OSError):
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.upstream_port)
            writers.add(server_writer)
            self._writers |= writers
            await asyncio.gather(self._pump(client_reader, server_writer), self._pump(server_reader, client_writer))
        self._writers -= writers
        for writer in writers:
            writer.close()

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                if self._delay:
                    await asyncio.sleep(self._delay)
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
