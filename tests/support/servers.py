"""Real servers on loopback."""

import re
import socket
import subprocess
from base64 import b64decode, b64encode

from bcs_sync.local.servers import free_port, redis_command, zookeeper_command
from tests.support.waiting import eventually
from tests.support.web import fetch


class RealServer:
    greeting = reply = b""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._process = None

    def start(self):
        with (self.folder / "output.log").open("a") as output:
            self._process = subprocess.Popen(self.command(), stdout=output, stderr=output)
        try:
            eventually(self.is_ready)
        except AssertionError:
            self.stop()
            raise
        return self

    def is_ready(self):
        return self.reply in self.ask(self.greeting)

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

    def end_waits(self):
        """As if each wait for a task had timed out. It does nothing on a server that has stopped or has a password."""
        for client in re.findall(rb"(?m)^id=(\d+) .* cmd=brpop ", self.ask(b"CLIENT LIST TYPE normal\r\n")):
            self.ask(b"CLIENT UNBLOCK %b\r\n" % client)


class ZooKeeper(RealServer):
    greeting, reply = b"srvr", b"Zookeeper version"
    options = {}

    def command(self):
        return zookeeper_command(self.folder, self.port, self.options)


class Etcd(RealServer):
    """With `certificates`, it also serves mutual TLS at `secure_url`."""

    greeting, reply = b"GET /health HTTP/1.0\r\n\r\n", b'"true"'

    def __init__(self, folder, certificates=None):
        super().__init__(folder)
        self.url, self.secure_url = f"http://{self.address}", f"https://127.0.0.1:{free_port()}"
        self._certificates, self._peer = certificates, f"http://127.0.0.1:{free_port()}"

    def command(self):
        urls, tls = self.url, []
        if self._certificates:
            urls, server = f"{urls},{self.secure_url}", self._certificates.server_file
            authority = self._certificates.table["ca_file"]
            tls = [
                f"--cert-file={server}",
                f"--key-file={server}",
                f"--trusted-ca-file={authority}",
                "--client-cert-auth",
            ]
        return [
            *("etcd", f"--data-dir={self.folder / 'data'}", f"--initial-cluster=default={self._peer}", *tls),
            *("--heartbeat-interval=10", "--election-timeout=100"),  # or it waits up to a second to elect itself
            *(f"--{flag}-client-urls={urls}" for flag in ("listen", "advertise")),
            *(f"--{flag}-peer-urls={self._peer}" for flag in ("listen", "initial-advertise")),
        ]

    def call(self, verb, **body):
        body = {name: b64encode(value).decode() if isinstance(value, bytes) else value for name, value in body.items()}
        answer = fetch(self.port, f"/v3/kv/{verb}", "POST", json=body)
        assert answer.ok, answer.text
        return answer.json()

    def keys(self):
        """Each with the revision of its last write."""
        pairs = self.call("range", key=b"/", range_end=b"0").get("kvs", ())
        return {b64decode(each["key"]).decode(): each["mod_revision"] for each in pairs}
