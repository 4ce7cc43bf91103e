"""Groups of real servers: a ZooKeeper ensemble, and Redis under Sentinel."""

from concurrent.futures import ThreadPoolExecutor

import redis

from bcs_sync.local.servers import free_port, redis_command
from tests.support.servers import RealServer, Redis, ZooKeeper
from tests.support.waiting import eventually

PASSWORD, SENTINEL_PASSWORD = "hunter2;x", "hunter3"


class _Member(ZooKeeper):
    def command(self):
        *java, _, config = super().command()
        return [*java, "org.apache.zookeeper.server.quorum.QuorumPeerMain", config]


class Ensemble:
    def __init__(self, folder):
        self.members = [_Member(folder / f"zookeeper{number}") for number in range(3)]
        self.address = ",".join(member.address for member in self.members)
        peers = {f"server.{number}": f"127.0.0.1:{free_port()}:{free_port()}" for number in (1, 2, 3)}
        for number, member in enumerate(self.members, 1):
            member.options = {"initLimit": 10, "syncLimit": 5, **peers}
            (member.folder / "zookeeper").mkdir()
            (member.folder / "zookeeper" / "myid").write_text(str(number))

    def start(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(_Member.start, self.members))
        return self

    def stop(self):
        for member in self.members:
            member.stop()

    def leader(self):
        return eventually(lambda: [each for each in self.members if b"Mode: leader" in each.ask(b"srvr")])[0]


class _Node(Redis):
    greeting = f"AUTH {PASSWORD}\r\n".encode()
    reply = b"+OK"
    master = None

    def command(self):
        role = ["--replicaof", "127.0.0.1", str(self.master.port)] if self.master else []
        replication = ["--masterauth", PASSWORD, "--repl-diskless-sync-delay", "0"]
        return [*redis_command(self.folder, self.port, PASSWORD), *replication, *role]


class _Sentinel(RealServer):
    greeting, reply = b"PING\r\n", b"NOAUTH"

    def command(self):
        config = self.folder / "sentinel.conf"
        lines = [
            *("bind 127.0.0.1", f"port {self.port}", f"dir {self.folder}", f"requirepass {SENTINEL_PASSWORD}"),
            f"sentinel monitor ledger 127.0.0.1 {self.master.port} 2",
            f"sentinel auth-pass ledger {PASSWORD}",
            "sentinel down-after-milliseconds ledger 2000",
            "sentinel failover-timeout ledger 3000",
        ]
        config.write_text("\n".join([*lines, ""]))
        return ["redis-server", str(config), "--sentinel"]


class SentinelRedis:
    """A master, a replica and three sentinels, all with passwords."""

    def __init__(self, folder):
        self._nodes = [_Node(folder / f"redis{number}") for number in range(2)]
        self._sentinels = [_Sentinel(folder / f"sentinel{number}") for number in range(3)]
        for follower in (self._nodes[1], *self._sentinels):
            follower.master = self._nodes[0]
        self.url = f"sentinel://:{PASSWORD}@{','.join(each.address for each in self._sentinels)}/1"
        self.table = {"master": "ledger", "password": SENTINEL_PASSWORD}

    def start(self):
        for node in self._nodes:
            node.start()
        # A sentinel asks for replicas at its start, and then only every 10 s.
        eventually(lambda: redis.Redis("127.0.0.1", self._nodes[0].port, password=PASSWORD).info()["connected_slaves"])
        for sentinel in self._sentinels:
            sentinel.start()
        return self

    def stop(self):
        for server in self._sentinels + self._nodes:
            server.stop()

    def kill_the_master(self):
        """Waits until a failover is possible. Returns the node, for `rejoin`."""
        eventually(lambda: all(map(self._is_ready, self._sentinels)))
        [master] = [node for node in self._nodes if node.port == self._ask(self._sentinels[0])["port"]]
        master.stop()
        return master

    def rejoin(self, node):
        [node.master] = set(self._nodes) - {node}
        node.start()

    def _ask(self, sentinel, question="sentinel_master"):
        with redis.Redis("127.0.0.1", sentinel.port, password=SENTINEL_PASSWORD, protocol=2) as client:
            return getattr(client, question)("ledger")

    def _is_ready(self, sentinel):
        replicas = self._ask(sentinel, "sentinel_slaves")
        is_replicated = any(each["master-link-status"] == "ok" and not each["is_sdown"] for each in replicas)
        return is_replicated and self._ask(sentinel)["num-other-sentinels"] == 2
