"""The brake: holds deletions that are seen live, once their kind has shrunk too much too fast.

It concerns only deletions in doubt, which are those that the source does not call ended. They come in bursts. The first
`max_count` of a burst pass at once. The rest wait here, and their objects stay in the ledger, until the burst is over
or their kind is past the limit. If the watcher dies meanwhile, they are missing from the next snapshot, and are judged
then. The ledger keeps the window, and has each deletion in it from the moment that it is seen.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Set
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

import orjson

from bcs_sync.ledger.publishing import Publisher
from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.keys import Key, kind_of, split_key
from bcs_sync.model.kinds import KindTraits
from bcs_sync.model.objects import Change
from bcs_sync.settings.tables import Guard

# A burst is over once it has lost no more for this long.
QUIET_SECONDS = 5
_MOMENT_SECONDS = 0.25
_STEPS_PER_WINDOW = 100


class BrakeDecision(NamedTuple):
    passed: list[Change]
    held: dict[Key, Text]  # each with its cause


@dataclass
class _Shrinkage:
    """How far one kind is below its largest size in the window. What has ended counts for neither."""

    size: int = 0
    losses: list[list[int]] = field(default_factory=list)  # Redis's milliseconds and a count, the oldest first
    has_holds: bool = False

    @property
    def loss(self) -> int:
        return sum(count for _, count in self.losses)

    def cause(self, guard: Guard) -> Finding:
        before, window, percent = self.size + self.loss, guard.live_window, guard.live_percent
        return Finding("brake-limit", before=before, after=self.size, window=window, percent=percent)

    def lose(self, count: int, now: int, step: float) -> None:
        if not self.losses or now - self.losses[-1][0] >= step:
            self.losses.append([now, 0])
        self.losses[-1][1] += count
        self.size -= count

    def regain(self, count: int) -> int:
        """Returns how much of the loss that makes good."""
        left = regained = max(min(count, self.loss), 0)
        while left and left >= self.losses[-1][1]:
            left -= self.losses.pop()[1]
        if left:
            self.losses[-1][1] -= left
        return regained


class _Window:
    """The ledger's, as it is now."""

    def __init__(self, ledger: Publisher, seconds: float) -> None:
        self.now, self.sizes, self.stored = ledger.window()
        stored = {kind: _Shrinkage(**each) for kind, each in orjson.loads(self.stored).items()}
        self.kinds, self.step = defaultdict(_Shrinkage, stored), seconds * 1000 / _STEPS_PER_WINDOW
        for each in stored.values():
            each.losses = [loss for loss in each.losses if loss[0] > self.now - seconds * 1000]

    def causes(self, kinds: Iterable[str], guard: Guard) -> dict[str, Text]:
        """By kind, for those that are past the limit. Small kinds that vanish together count as one loss."""
        shrunk = {
            kind: each
            for kind in kinds
            if (each := self.kinds[kind]).loss * 100 > (each.size + each.loss) * guard.live_percent
        }
        if sum(each.loss for each in shrunk.values()) <= guard.max_count:
            return {}
        return {kind: each.cause(guard) for kind, each in shrunk.items()}


@dataclass
class _Burst:
    """Its counts are of all kinds together, less the objects that have come meanwhile."""

    ends_at: float
    kinds: set[str] = field(default_factory=set)
    passed: int = 0
    lost: int = 0
    most_lost: int = 0


class Brake:
    def __init__(self, ledger: Publisher, traits: KindTraits, on_window_change: Callable[[], object]) -> None:
        self._ledger, self._traits, self._on_window_change = ledger, traits, on_window_change
        self._judged_kinds = ledger.kinds.difference(traits.never_deleted)
        self._unjudged: dict[Key, None] = {}
        self._waiting: defaultdict[str, dict[Key, float]] = defaultdict(dict)  # by kind: since when, the oldest first
        self._explained: Counter[str] = Counter()  # by kind: those in the window that turned out to have ended
        # Derived objects wait too, in the namespaces where they would lose a part by a deletion that waits.
        self._derived: dict[Key, bytes] = {}
        self._namespaces: set[str] = set()
        self._burst: _Burst | None = None
        self._review_at = math.inf

    @property
    def is_busy(self) -> bool:
        return bool(self._burst or self._unjudged or self._derived)

    def seconds_left(self) -> float:
        return max(self._review_at - time.monotonic(), 0)

    def delayed_kinds(self) -> set[str]:
        return {kind for kind, keys in self._waiting.items() if keys} | set(map(kind_of, self._derived))

    def delayed_keys(self) -> list[Key]:
        return [*self._unjudged, *self._derived, *(key for keys in self._waiting.values() for key in keys)]

    def delays_since(self) -> float:
        """When the oldest deletion that waits was seen."""
        times = [next(iter(keys.values())) for keys in self._waiting.values() if keys]
        return -math.inf if self._unjudged else min(times, default=math.inf)

    def admit(self, changes: list[Change], ended: Collection[Key], *, is_first_snapshot: bool) -> list[Change]:
        """The changes that need no judgement. Publish them, and then call `judge`."""
        if not (self.is_busy or any(content is None for _, content in changes)):
            return changes
        last, ended = dict(changes), set(ended)
        passed: list[Change] = [(key, None) for key in ended - last.keys() if self._withdraw(key, has_ended=True)]
        for key, content in changes:
            self._derived.pop(key, None)
            if content is None and last[key] is None and key not in ended and kind_of(key) in self._judged_kinds:
                self._unjudged[key] = None
                continue
            self._withdraw(key, has_ended=content is None)
            if content is not None and kind_of(key) in self._traits.origins and not is_first_snapshot:
                self._derived[key] = content
            else:
                passed.append((key, content))
        return passed

    def judge(self, guard: Guard, *, is_last_time: bool = False) -> BrakeDecision:
        """Not before the first snapshot has ended, since the ledger cannot tell a kind's size until then."""
        decision = BrakeDecision([], {})
        if self._unjudged or (self._burst and (is_last_time or not self.seconds_left())):
            self._review(guard, decision, is_last_time)
        if self._derived:
            free = [key for key in self._derived if split_key(key)[1] not in self._namespaces]
            decision.passed.extend((key, self._derived.pop(key)) for key in free)
        return decision

    def judge_missing(self, gone: Set[Key], held: Collection[Key], guard: Guard) -> dict[Key, Text]:
        """Which to hold of those that the guard lets go. A loss that we saw begin may have gone on unseen."""
        if not (guard.brakes and (gone or held)):
            return {}
        window, burst = _Window(self._ledger, guard.live_window), _Burst(ends_at=0)
        self._count([key for key in (*gone, *held) if window.kinds[kind_of(key)].losses], burst, window)
        causes = window.causes(burst.kinds, guard)
        for kind in {*causes, *map(kind_of, held)}:
            window.kinds[kind].has_holds = True
        self._save(window)
        return {key: causes[kind_of(key)] for key in gone if kind_of(key) in causes}

    def _withdraw(self, key: Key, *, has_ended: bool) -> bool:
        """True if its deletion was delayed."""
        was_unjudged = key in self._unjudged
        self._unjudged.pop(key, None)
        was_waiting = self._waiting[kind_of(key)].pop(key, None) is not None
        self._explained[kind_of(key)] += was_waiting and has_ended
        return was_unjudged or was_waiting

    def _review(self, guard: Guard, decision: BrakeDecision, is_last_time: bool) -> None:
        now = time.monotonic()
        # Of an object that the ledger lacks, any record is held already, or is surplus and faces the guard.
        new = [key for key in self._ledger.present(self._unjudged) if key not in self._waiting[kind_of(key)]]
        self._unjudged = {}
        burst = self._burst = self._burst or _Burst(now + QUIET_SECONDS)
        window = _Window(self._ledger, guard.live_window)
        self._count(new, burst, window)
        for key in new:
            self._waiting[kind_of(key)][key] = now
        if burst.lost > burst.most_lost:
            burst.most_lost, burst.ends_at = burst.lost, now + QUIET_SECONDS
        is_over = now >= burst.ends_at
        self._burst, self._review_at = (None, math.inf) if is_over else (burst, burst.ends_at)
        causes = window.causes(burst.kinds, guard)
        # Not at once, since the objects may be about to come back, or the source to learn that they have ended.
        if is_over or is_last_time or now >= self.delays_since() + QUIET_SECONDS:
            for kind, cause in causes.items():
                window.kinds[kind].has_holds |= bool(self._waiting[kind])
                decision.held.update(dict.fromkeys(self._waiting.pop(kind), cause))
        if is_over or not guard.brakes:
            decision.passed.extend(self._release(now))
        elif not causes:
            are_few = self._may_pass_as_few(burst, window, guard, now)
            decision.passed.extend(self._release(now if are_few else now - guard.live_window))
        self._namespaces.update(split_key(key)[1] for key in new if kind_of(key) in self._traits.ingredients)
        if self.delayed_kinds().isdisjoint(self._traits.ingredients):
            self._namespaces.clear()
        self._save(window)

    def _may_pass_as_few(self, burst: _Burst, window: _Window, guard: Guard, now: float) -> bool:
        """Whether all that wait are among the burst's first few. If so, they are counted as passed."""
        if (count := burst.passed + sum(map(len, self._waiting.values()))) > guard.max_count:
            return False
        # The first few could be most of a small kind. So all but the very first wait a moment, to see if more come.
        is_small = any(window.kinds[kind].size * guard.live_percent < guard.max_count * 100 for kind in burst.kinds)
        if count > 1 and is_small and now < (due := self.delays_since() + _MOMENT_SECONDS):
            self._review_at = min(self._review_at, due)
            return False
        burst.passed = count
        return True

    def _count(self, lost: Collection[Key], burst: _Burst, window: _Window) -> None:
        """Brings both up to date, with these deletions and with the objects that have come."""
        counts = Counter(map(kind_of, lost))
        burst.kinds.update(counts)
        for kind in self._approved({kind for kind in counts if window.kinds[kind].has_holds}):
            window.kinds[kind] = _Shrinkage()
        for kind in burst.kinds:
            shrinkage, size = window.kinds[kind], window.sizes.get(kind, 0) - len(self._waiting[kind])
            regained = shrinkage.regain(max(size - shrinkage.size, 0) + self._explained.pop(kind, 0))
            burst.passed, burst.lost = max(burst.passed - regained, 0), max(burst.lost - regained, 0)
            shrinkage.size = size
            if counts[kind]:
                shrinkage.lose(counts[kind], window.now, window.step)
        burst.lost += len(lost)

    def _save(self, window: _Window) -> None:
        if (text := orjson.dumps({kind: each for kind, each in window.kinds.items() if each.losses})) != window.stored:
            self._ledger.set_window(text)
            self._on_window_change()

    def _approved(self, kinds: Set[str]) -> Set[str]:
        """Those of which nothing is held any more. Their loss has been accepted, and no longer counts."""
        return kinds and kinds - set(map(kind_of, self._ledger.missing(with_dormant=True)))

    def _release(self, seen_by: float) -> list[Change]:
        released: list[Change] = []
        for keys in self._waiting.values():
            for key, _ in list(takewhile(lambda each: each[1] <= seen_by, keys.items())):
                del keys[key]
                released.append((key, None))
        return released
