"""Real servers on loopback."""

import socket
import subprocess

from sandbox._servers import free_port, redis_command, zookeeper_command
from tests.support.waiting import eventually


class RealServer:
    greeting = reply = b""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._process = None

    def start(self):
        self._process = subprocess.Popen(self.command(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            eventually(lambda: self.reply in self.ask(self.greeting))
        except AssertionError:
            self.stop()
            raise
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def ask(self, words):
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=1) as connection:
                connection.sendall(words)
                return connection.recv(1 << 16)
        except OSError:
            return b""


class Redis(RealServer):
    greeting, reply = b"PING\r\n", b"PONG"

    @property
    def url(self):
        return f"redis://{self.address}/0"

    def command(self):
        return redis_command(self.folder, self.port)

    def flush(self):
        assert self.ask(b"FLUSHALL\r\n") == b"+OK\r\n"


class ZooKeeper(RealServer):
    greeting, reply = b"srvr", b"Zookeeper version"
    options = {}

    def command(self):
        return zookeeper_command(self.folder, self.port, self.options)
