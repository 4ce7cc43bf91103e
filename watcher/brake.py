"""The brake: holds deletions that are seen live, once their kind has shrunk too much too fast. Pure."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.kinds import KindTraits
from bcs_sync.model.objects import Change
from bcs_sync.settings.tables import Guard

_SAMPLES_PER_WINDOW = 100
# A rollout may start every new object before it stops an old one.
_LARGEST_SURGE = 2


class BrakeDecision(NamedTuple):
    passed: list[Change]
    held: set[Key]
    reasons: dict[str, Text]  # by kind
    released: set[Key]  # deletions that were held, and may go now


@dataclass
class _Sample:
    time: float
    size: int
    peak: int  # until the next sample


@dataclass
class _Kind:
    live: set[Key] = field(default_factory=set)
    held: set[Key] = field(default_factory=set)  # by the brake or by the guard
    samples: deque[_Sample] = field(default_factory=deque)
    # What the brake has held for this kind's sake, and the size at which it lets go of that.
    braked: set[Key] = field(default_factory=set)
    former_size: int = 0

    def note_size(self, size: int, now: float, window: float) -> None:
        while self.samples and self.samples[0].time < now - window:
            self.samples.popleft()
        if self.samples and now - self.samples[-1].time < window / _SAMPLES_PER_WINDOW:
            self.samples[-1].peak = max(self.samples[-1].peak, size)
        else:
            self.samples.append(_Sample(now, size, size))

    def size_before(self) -> int:
        """The size when the window began, since the end of a surge is no loss. But more than a surge is growth."""
        first, peak = self.samples[0].size, max(each.peak for each in self.samples)
        return first if peak <= _LARGEST_SURGE * first else peak


class Brake:
    def __init__(
        self,
        traits: KindTraits,
        known: Set[Key],
        held: Set[Key],
        *,
        is_any_held: Callable[[Collection[Key]], bool],
        now: float,
    ) -> None:
        """`known` are all objects in the ledger. `is_any_held` asks it, since only it learns of an approval."""
        self._traits, self._is_any_held = traits, is_any_held
        self._kinds: defaultdict[str, _Kind] = defaultdict(_Kind)
        for key in known:
            kind = self._kinds[kind_of(key)]
            (kind.held if key in held else kind.live).add(key)
        for kind in self._kinds.values():
            if kind.held:  # a mass deletion may have gone on through a restart
                size = len(kind.live) + len(kind.held)
                kind.samples.append(_Sample(now, size, size))

    def judge(self, changes: list[Change], guard: Guard, now: float) -> BrakeDecision:
        exists: defaultdict[str, dict[Key, bool]] = defaultdict(dict)
        for key, content in changes:
            exists[kind_of(key)][key] = content is not None
        decision = BrakeDecision([], set(), {}, set())
        # Origins first, since what derives from them follows their fate.
        names = exists.keys() - set(self._traits.never_deleted)
        for name in sorted(names, key=lambda each: each in self._traits.origins):
            self._judge_kind(name, exists[name], guard, now, decision)
        decision.passed.extend(change for change in changes if not self._is_held(change[0]))
        return decision

    def note_snapshot(self, gone: Iterable[Key], held: Set[Key]) -> None:
        """`held` is all that the ledger holds now."""
        for key in gone:
            self._kinds[kind_of(key)].live.discard(key)
        for key in held:
            self._kinds[kind_of(key)].live.discard(key)
            self._kinds[kind_of(key)].held.add(key)
        for kind in self._kinds.values():
            if kind.held and kind.held.isdisjoint(held):
                kind.samples.clear()  # approved
            kind.held &= held
            kind.braked &= held

    def _judge_kind(
        self, name: str, exists: Mapping[Key, bool], guard: Guard, now: float, decision: BrakeDecision
    ) -> None:
        kind = self._kinds[name]
        kind.note_size(size := len(kind.live), now, guard.live_window)
        present = {key for key, is_there in exists.items() if is_there}
        deleted = {key for key, is_there in exists.items() if not is_there and key in kind.live}
        kind.live |= present
        kind.live -= deleted
        kind.held -= present
        if deleted and _has_shrunk(kind, guard) and kind.held and not self._is_any_held(kind.held):
            # Approved, so that loss no longer counts.
            kind.held, kind.braked, kind.samples = set(), set(), deque([_Sample(now, size, size)])
        if deleted and _has_shrunk(kind, guard):
            kind.former_size = max(kind.size_before(), kind.former_size if kind.braked else 0)
            self._hold(deleted, kind, decision)
            decision.reasons[name] = Finding(
                "brake-limit",
                before=kind.size_before(),
                after=len(kind.live),
                window=guard.live_window,
                percent=guard.live_percent,
            )
        elif origin := self._traits.origins.get(name):
            derived = {key for key in deleted if self._traits.origin_of(key) in self._kinds[origin].held}
            self._hold(derived, self._kinds[origin], decision)
        if kind.braked and len(kind.live) >= kind.former_size:
            self._release(kind, decision)

    def _hold(self, keys: set[Key], cause: _Kind, decision: BrakeDecision) -> None:
        for key in keys:
            self._kinds[kind_of(key)].held.add(key)
        cause.braked |= keys
        decision.held.update(keys)

    def _release(self, cause: _Kind, decision: BrakeDecision) -> None:
        """As many objects have come as went, so they were being replaced."""
        for key in filter(self._is_held, cause.braked):
            self._kinds[kind_of(key)].held.remove(key)
            decision.released.add(key)
        cause.braked = set()

    def _is_held(self, key: Key) -> bool:
        return key in self._kinds[kind_of(key)].held


def _has_shrunk(kind: _Kind, guard: Guard) -> bool:
    before = kind.size_before()
    loss = before - len(kind.live)
    return guard.live_percent is not None and loss > guard.max_count and loss * 100 > before * guard.live_percent
