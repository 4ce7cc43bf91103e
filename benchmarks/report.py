"""Times the whole `report` command on 30 days of a large fleet. Exits 1 when a limit is missed."""

import argparse
import json
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import text

from bcs_sync.database.connection import insert, transaction
from bcs_sync.database.tables import TOTALS, routes
from bcs_sync.evidence.recorder import drain, expire_some
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.model.objects import Coverage
from bcs_sync.settings.loading import load_settings
from benchmarks.rig import clean_environment, report
from tests.support.postgresql import PostgreSql
from tests.support.servers import Redis

_TARGETS = ("storage", "cmdb", "dns")
_INTERVAL_MS, _ROUNDS = 300_000, 30 * 288
_SETTINGS = """
redis = "{redis}"
history.url = "{url}"
storage.urls = ["http://127.0.0.1:1"]
cmdb.url = "http://127.0.0.1:1"
dns.etcd = ["http://127.0.0.1:1"]
"""
_CLUSTER = '[[clusters]]\nid = "BCS-MESOS-{0}"\nzookeeper = "127.0.0.1:1/{0}"\nbiz_id = 1\n'
# In the order of time, as a fleet writes them. One reconciliation in a hundred repairs a record, one in fifty follows
# a time of staleness, and every target is unwatched once a day.
_ROUND = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :rounds)
SELECT {} FROM (SELECT n, id, began + CAST(n AS BIGINT) * :interval + id AS time FROM numbers CROSS JOIN routes) AS r
WHERE (n + id) % {} = 0
"""
_FILL = {
    f"reconciliations (route, time, compared, repaired, held, {', '.join(TOTALS)})": _ROUND.format(
        "id, time, 5000, CASE WHEN (n + id) % 100 = 0 THEN 1 ELSE 0 END, 0, n, 5000 * n, (n + id) / 100 - id / 100, 0",
        1,
    ),
    "repairs (time, route, number, action, address)": _ROUND.format(
        "time, id, 0, 'update', 'taskgroup/shop/0.web.shop.10001.' || time", 100
    ),
    "lapses (kind, route, since, until, worst)": _ROUND.format("0, id, time - 9000, time, 9000", 50),
    "lapses (route, kind, since, until, worst)": _ROUND.format("id, 1, time - 8000, time, 8000", 288),
}
_QUESTIONS = {
    "30 days, --json": ["--since", "30d", "--json"],
    "30 days, --csv": ["--since", "30d", "--csv"],
    "30 days, as a table": ["--since", "30d"],
    "one day, --json": ["--since", "20d", "--until", "19d", "--json"],
    "one cluster, --json": ["--cluster", "BCS-MESOS-10001", "--json"],
}


def fill(settings):
    """Returns the database's size in bytes."""
    began = round(time.time() * 1000) - (_ROUNDS + 1) * _INTERVAL_MS
    times = dict.fromkeys(("fresh_at", "watched_at", "reconciled_at"), began + (_ROUNDS + 1) * _INTERVAL_MS)
    pairs = [{"cluster": cluster.id, "target": target} for cluster in settings.clusters for target in _TARGETS]
    rest = {"began": began, **times, **dict.fromkeys(("held", *TOTALS), 0)}
    with transaction(settings.database, timeout=3600) as connection:
        insert(connection, routes, [{"id": number, **pair, **rest} for number, pair in enumerate(pairs, 1)])
        for table, rows in _FILL.items():
            connection.execute(text(f"INSERT INTO {table} {rows}"), {"rounds": _ROUNDS, "interval": _INTERVAL_MS})
        if connection.dialect.name != "sqlite":
            connection.execute(text("ANALYZE"))  # as the server soon would by itself
            return connection.scalar(text("SELECT pg_database_size(current_database())"))
    return settings.database.file.stat().st_size


def lead(settings):
    """Gives each cluster a ledger, which the command must read too."""
    for cluster in settings.clusters:
        watcher = Publisher(settings.redis_servers, cluster, {target: {"taskgroup"} for target in _TARGETS})
        assert watcher.lead()
        watcher.finish_snapshot(Coverage(), began=1, replan=False)
        watcher.heartbeat()


def milliseconds(work):
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def measure(file, settings):
    figures = {}
    for name, options in _QUESTIONS.items():
        command = [sys.executable, "-m", "bcs_sync.cli", "report", "-c", file, *options]
        began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        figures[f"{name} (ms)"] = (time.perf_counter() - began) * 1000
        figures[f"{name} (ms of its CPU)"] = (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used) * 1000
        assert done.returncode < 2 and done.stdout, done.stderr  # noqa: PT018
        if name == "30 days, --json":
            counts = [row["reconciliations"] for row in json.loads(done.stdout)]
            assert len(counts) == len(settings.clusters) * len(_TARGETS)
            assert min(counts) > _ROUNDS - 12
    database, clusters = settings.database, [each.id for each in settings.clusters]
    return figures | {
        "a round of the recorder (ms)": milliseconds(lambda: drain(settings.redis_servers, database, clusters)),
        "removing what has expired (ms)": milliseconds(lambda: expire_some(database, time.time() - 30 * 86_400)),
    }


def main():
    parts = ("sqlite", "postgresql")
    parser = argparse.ArgumentParser(prog="benchmark report", description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--clusters", type=int, default=500)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    clean_environment()
    missed = False
    for part in arguments.only:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            stack.callback((redis := Redis(folder).start()).stop)
            url = f"sqlite:///{folder}/history.db"
            if part == "postgresql":
                stack.callback((server := PostgreSql().start()).stop)
                url = server.new_database()
            clusters = "".join(_CLUSTER.format(10_001 + number) for number in range(arguments.clusters))
            (file := folder / "bcs-sync.toml").write_text(_SETTINGS.format(redis=redis.url, url=url) + clusters)
            size = fill(settings := load_settings(file, {}))
            print(f"\n{part}: {arguments.clusters * len(_TARGETS) * _ROUNDS:,} reconciliations in {size / 1e6:,.0f} MB")
            lead(settings)
            runs = [measure(file, settings) for _ in range(arguments.runs)]
        missed |= report(runs, {f"{name} (ms)": 2000 for name in _QUESTIONS})
    sys.exit(missed)


if __name__ == "__main__":
    main()
