"""What syncs and plans ask of a target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from hashlib import blake2b
from typing import Any, ClassVar, NamedTuple
from zoneinfo import ZoneInfo

from bcs_sync.api.gate import Lanes
from bcs_sync.ledger.syncing import Batch
from bcs_sync.model.keys import Key
from bcs_sync.model.objects import Coverage, why_unreadable
from bcs_sync.model.objects import Replacing as Replacing
from bcs_sync.net.http import TargetError
from bcs_sync.settings import Cluster, Settings
from bcs_sync.systems.gojson import ShapeError


class Record(NamedTuple):
    address: Key
    body: Any
    # Equal to the digest that `records` gives once the target holds this body.
    digest: str
    # Records that are made along with this one if need be, and so are not surplus.
    needs: tuple[Key, ...] = ()
    # What had to be left out.
    remark: str = ""
    # A digest of the parts that the target cannot change in place. If it differs, an update replaces the record.
    identity: str = ""


def no_record(address: Key) -> Record:
    """The object was read, and what it says is that there must be no record here."""
    return Record(address, None, "")


class Write(NamedTuple):
    address: Key
    record: Record | None  # None deletes
    probably_exists: bool = True
    may_replace: Replacing = Replacing.WITH_DEPENDANTS


class WouldReplace(TargetError):
    """The write needs to replace more than it may, and has changed nothing. A plan puts that before the guard."""


class Altered(TargetError):
    """The target took the record, but holds something else, whose digest this is. Writing again would not help."""

    def __init__(self, message: str, *, digest: str) -> None:
        super().__init__(message)
        self.digest = digest


# For each write that was begun: None, or why it failed.
Outcomes = dict[Key, TargetError | None]


class Unconvertible(Exception):
    """Trying again will not help until the object changes. Its record, if any, stays as it is."""

    def __init__(self, reason: str, *, address: Key | None = None) -> None:
        super().__init__(reason)
        self.address = address


# A pure function. It raises Unconvertible.
Converter = Callable[[Key, bytes], Record]


def digest_of(canonical: bytes) -> str:
    return blake2b(canonical, digest_size=12).hexdigest()


class Target(ABC):
    """One cluster's records in one outside system. Shared between threads.

    Methods that use the network raise TargetError, and NoAnswer when a write may yet land.
    """

    name: ClassVar[str]
    concurrency: int = 4
    max_writes_per_second: float | None = None
    # The object of this kind always has a say in the record of its namespace and name.
    ruling_kind: ClassVar[str | None] = None

    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self.settings = settings
        self.cluster = cluster
        self.kinds = self.kinds_of(cluster)
        self._zone = ZoneInfo(settings.timezone)

    @classmethod
    @abstractmethod
    def kinds_of(cls, cluster: Cluster) -> Collection[str]:
        """The kinds that it reads from this cluster's source, and owns in the target."""

    @property
    def record_kinds(self) -> Collection[str]:
        """Those that it reads, and any that only its records have."""
        return self.kinds

    @classmethod
    def context_interval(cls, settings: Settings) -> float | None:
        """Seconds between two calls of `read_context`, if it reads anything."""
        return None

    def read_context(self) -> bytes | None:
        """Facts of the target that conversion needs, if any. The ledger shares them between workers."""
        return None

    def context_for_doubts(self, doubted: Set[Key]) -> bytes | None:
        """A context under which no derived record loses entries for lack of these held or unreadable objects."""
        return None

    def may_write(self, address: Key, batch: Batch) -> bool:
        """A record that comes from several objects must wait until they are all there."""
        return True

    def covered(self, coverage: Coverage) -> Coverage:
        """The source's coverage, extended to the kinds of record that only this target has."""
        return coverage

    def take_removed(self) -> Collection[Key]:
        """Records that other writes have had to remove since the last call, and that must be written again."""
        return ()

    def forget_cluster(self) -> None:  # noqa: B027
        """Removes what is left of a retired cluster once its records are gone."""

    def take_counts(self) -> Mapping[str, float]:
        """What to add to the fleet's metrics since the last call."""
        return {}

    def converter(self, context: bytes | None) -> Converter:
        def convert(key: Key, content: bytes) -> Record:
            if reason := why_unreadable(content):
                raise Unconvertible(reason)
            try:
                return self._convert(context or b"", key, content)
            except Unconvertible:
                raise
            except ShapeError as error:
                raise Unconvertible(str(error)) from None
            except Exception as error:
                # A fault of ours must not stop the object's whole shard. The text could quote a secret.
                raise Unconvertible(f"converting it raised {type(error).__name__}; please report this") from None

        return convert

    @abstractmethod
    def _convert(self, context: bytes, key: Key, content: bytes) -> Record: ...

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Every record that we own: all of them, or an error. Of two with one address, the later counts."""

    def listing(self) -> Iterator[tuple[Key, str]]:
        return ((record.address, record.digest) for record in self.records())

    def read(self, address: Key) -> Record | None:
        return {each.address: each for each in self.records() if each.address == address}.get(address)

    def comparable(self, body: Any) -> Any:
        """A body, converted or read, as JSON in which only real differences show."""
        return body

    def check(self) -> str:
        """Tries what syncing needs, short of writing, and says what it found."""
        self.probe()
        return "it answers"

    def batch_size(self, lanes: int) -> int:
        return 4 * lanes

    @abstractmethod
    def write(self, writes: Sequence[Write], lanes: Lanes) -> Outcomes:
        """The addresses are distinct. Deleting a record that is already gone succeeds."""

    @abstractmethod
    def probe(self) -> None:
        """The cheapest read that shows that the target works."""


class PlainTarget(Target):
    """A target that takes one record at a time."""

    def write(self, writes: Sequence[Write], lanes: Lanes) -> Outcomes:
        def send(write: Write) -> None:
            if write.record:
                self.put(write.record, probably_exists=write.probably_exists)
            else:
                self.delete(write.address)

        return lanes.run(send, {write.address: write for write in writes})

    @abstractmethod
    def put(self, record: Record, *, probably_exists: bool) -> None: ...

    @abstractmethod
    def delete(self, address: Key) -> None: ...
