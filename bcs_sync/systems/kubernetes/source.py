"""Gathers the news of all kinds on the caller's thread, which never waits on the network."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from queue import Empty, SimpleQueue

from bcs_sync.api.source import Delivery
from bcs_sync.api.specs import Setup
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.objects import Change, Coverage
from bcs_sync.systems.kubernetes.client import KubernetesClient
from bcs_sync.systems.kubernetes.follower import Follower, IdleMasks, Listed, News, RelistNeeded, Unlisted
from bcs_sync.systems.kubernetes.liveness import Liveness
from bcs_sync.systems.kubernetes.owners import Owners
from bcs_sync.systems.kubernetes.settings import KubernetesCluster

_CHANGES_PER_POLL = 1000
# Parents are listed first, so that they also reach a target first.
_STAGES = {"Namespace": 0, "Node": 0, "Pod": 2}


class KubernetesSource:
    def __init__(self, setup: Setup[None, KubernetesCluster]) -> None:
        cluster, kinds = setup.cluster, setup.kinds
        client, owners = KubernetesClient(cluster), Owners()
        self._kinds = kinds
        self._liveness = Liveness(client)
        self._news: SimpleQueue[News] = SimpleQueue()
        followed = sorted({*kinds, "ReplicaSet"} if "Pod" in kinds else kinds, key=_stage)
        self._followers = {kind: Follower(client, cluster, kind, owners, self._news.put) for kind in followed}
        # For each kind that the running snapshot still lacks, the keys that it has delivered.
        self._heard: dict[str, set[Key]] = {}
        self._troubles: dict[str, Unlisted] = {}
        self._mask_problems: dict[str, list[str]] = {}
        self._reported: Coverage | None = None
        self._wants_snapshot = False

    def begin_snapshot(self, known: Collection[Key], kinds: Collection[str]) -> None:
        self._heard = {kind: set() for kind in self._followers}
        self._reported, self._wants_snapshot = None, False
        for kind, follower in self._followers.items():
            follower.ask_for_list(
                after=[each for other, each in self._followers.items() if _stage(other) < _stage(kind)]
            )

    def poll(self, timeout: float) -> Delivery:
        self._liveness.check()
        changes: list[Change] = []
        with suppress(Empty):
            self._take(self._news.get(timeout=timeout), changes)
            while len(changes) < _CHANGES_PER_POLL:
                self._take(self._news.get_nowait(), changes)
        coverage = self._new_coverage()
        problems = [each.reason for each in self._troubles.values() if each.is_absent or each.kind not in self._kinds]
        problems += [each for kind in self._kinds for each in self._mask_problems.get(kind, ())]
        return Delivery(changes, coverage, self._kinds if self._wants_snapshot else (), sorted(problems))

    def close(self) -> None:
        self._liveness.close()
        for follower in self._followers.values():
            follower.close()

    def _take(self, news: News, changes: list[Change]) -> None:
        match news:
            case Exception():
                raise news
            case RelistNeeded():
                self._wants_snapshot = True
            case IdleMasks():
                self._mask_problems[news.kind] = news.problems
            case Unlisted():
                self._troubles[news.kind] = news
                if news.ends_list:
                    self._heard.pop(news.kind, None)
            case Listed(kind, keys):
                self._troubles.pop(kind, None)
                # An object went between its event, or an abandoned page, and the list.
                self._wants_snapshot |= bool(self._heard.pop(kind, set()) - keys)
            case _:
                for key, content in news:
                    if (heard := self._heard.get(kind := kind_of(key))) is not None:
                        heard.discard(key) if content is None else heard.add(key)
                    if kind in self._kinds:
                        changes.append((key, content))

    def _new_coverage(self) -> Coverage | None:
        reasons: defaultdict[bool, dict[str, str]] = defaultdict(dict)
        for kind in self._troubles.keys() & self._kinds:
            reasons[self._troubles[kind].is_absent][kind] = self._troubles[kind].reason
        coverage = Coverage(incomplete=reasons[False], absent=reasons[True])
        if self._heard or coverage == self._reported:
            return None
        self._reported = coverage
        return coverage


def _stage(kind: str) -> int:
    return _STAGES.get(kind, 1)
