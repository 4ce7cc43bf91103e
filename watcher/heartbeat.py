"""A leader's heartbeat tells the ledger how the source and the elections stand, and sends the tasks that are due."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence, Set

from bcs_sync.api.election import ElectionResult
from bcs_sync.ledger.publishing import HeartbeatReply, Publisher, Shard
from bcs_sync.logs import LogOnce
from bcs_sync.model.findings import Text
from watcher.elections import Elections, Rewriter
from watcher.shared import SHORTEST_HEARTBEAT_SECONDS, Shared

_log = logging.getLogger(__name__)


class Heartbeats:
    def __init__(self, cluster: str, shared: Shared, ledger: Publisher, elections: Elections) -> None:
        self._cluster, self._shared, self._ledger, self._elections = cluster, shared, ledger, elections
        self._rewriters = {target: Rewriter(ledger, target) for target in elections.results()}
        self._log_once = LogOnce(_log)
        self._problems: set[Text] = set()
        self._results: Mapping[str, ElectionResult] = {}
        self._due = 0.0

    def seconds_left(self) -> float:
        return max(self._due - time.monotonic(), 0) if self._elections.results() == self._results else 0

    def hurry(self) -> None:
        self._due = float("-inf")

    def beat(self, problems: Sequence[Text], expiring: Sequence[Text], unfollowed: Set[str]) -> HeartbeatReply:
        self._elections.stand()
        self._results, sweeps = self._elections.results(), self._elections.sweeps()
        upstream_watchers = [writer for each in sweeps.values() for writer in each.writers]
        heartbeat = self._ledger.heartbeat(
            self._results,
            problems=problems,
            expiring=expiring,
            upstream_watchers=upstream_watchers,
            unfollowed=unfollowed,
        )
        # Sooner if a turn would otherwise end first, as under a ZooKeeper that grants only short sessions.
        now = time.monotonic()
        halves = [max((each.valid_until - now) / 2, SHORTEST_HEARTBEAT_SECONDS) for each in self._results.values()]
        self._due = now + min([self._shared.heartbeat_seconds, *halves])
        self.wake_shards(heartbeat.shards_to_wake)
        for target in heartbeat.targets_to_plan:
            self._shared.sender.wake_planner(self._cluster, target)
        for target in heartbeat.targets_to_probe:
            self._shared.sender.probe(self._cluster, target)
        for target, rewriter in self._rewriters.items():
            rewriter.follow(self._results[target], sweeps.get(target), now=heartbeat.now / 1000)
        self._log_news([*problems, *expiring])
        return heartbeat

    def wake_shards(self, shards: Iterable[Shard]) -> None:
        for target, shard in shards:
            self._shared.sender.wake_shard(self._cluster, target, shard)

    def _log_news(self, problems: Sequence[Text]) -> None:
        for problem in set(problems) - self._problems:
            _log.warning("%s: %s", self._cluster, problem)
        self._problems = set(problems)
        for target, result in self._results.items():
            subject = f"{self._cluster} {target}"
            if result.standby_reason and result.is_decided:
                self._log_once.report(subject, f"standing by: {result.standby_reason}")
            elif not result.standby_reason and self._log_once.clear(subject):
                _log.info("%s: it is our turn to write", subject)
