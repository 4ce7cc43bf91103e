"""Commands that start a real Redis or ZooKeeper on loopback."""

import os
import shutil
import socket
from collections.abc import Mapping
from pathlib import Path

from bcs_sync.errors import SyncError

_DEBIAN_JAR = "/usr/share/java/zookeeper.jar"
# That jar's manifest leaves out two that TLS needs.
_DEBIAN_CLASSPATH = f"{_DEBIAN_JAR}:/usr/share/java/netty-codec.jar:/usr/share/java/netty-resolver.jar"


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _program(name: str, package: str) -> str:
    if not (path := shutil.which(name)):
        raise SyncError(f"{name} is not installed; run `sudo apt-get install {package}`")
    return path


def redis_command(folder: Path, port: int, password: str | None = None) -> list[str]:
    """It keeps nothing on disk: the ledger is a cache, and secrets pass through it."""
    lines = ["bind 127.0.0.1", f"port {port}", 'save ""', "appendonly no", "logfile /dev/null"]
    # In a file, since every user can read a command line.
    config = folder / "redis.conf"
    config.touch(mode=0o600)
    config.write_text("\n".join([*lines, f"requirepass {password}" if password else "", ""]))
    return [_program("redis-server", "redis-server"), str(config), "--dir", str(folder)]


def zookeeper_command(
    folder: Path, port: int, more_options: Mapping[str, object] = {}, *, heap: str = "512m"
) -> list[str]:
    classpath = os.environ.get("ZOOKEEPER_CLASSPATH")
    if not classpath and not Path(_DEBIAN_JAR).exists():
        raise SyncError("ZooKeeper is not installed; run `sudo apt-get install zookeeper`")
    config = folder / "zoo.cfg"
    options = {
        "dataDir": folder / "zookeeper",
        "clientPortAddress": "127.0.0.1",
        "clientPort": port,
        "tickTime": 1000,
        "maxClientCnxns": 0,
        "forceSync": "no",
        "preAllocSize": 1024,
        "admin.enableServer": "false",
        "4lw.commands.whitelist": "srvr,cons",
        **more_options,
    }
    config.write_text("".join(f"{name}={value}\n" for name, value in options.items()))
    return [
        _program("java", "default-jre-headless"),
        *(f"-Xmx{heap}", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", classpath or _DEBIAN_CLASSPATH),
        *("org.apache.zookeeper.server.ZooKeeperServerMain", str(config)),
    ]
