"""A sync task's side of the ledger: one shard of one target, under its lease."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from bcs_sync.ledger.base import Fenced, LedgerAccess, as_keys
from bcs_sync.model.keys import Key
from bcs_sync.model.objects import Replacing
from bcs_sync.settings import Settings


@dataclass(frozen=True)
class Failure:
    error: str
    attempts: int
    since: int
    # The object is at fault, not the target, so only a change or a plan tries it again.
    unreadable: bool = False


@dataclass(frozen=True)
class Alteration:
    """The target took one record, and holds another."""

    sent: str  # a digest
    held: str  # likewise
    reason: str


class Item(NamedTuple):
    """A taken key, which stands both for the object and for the address of that name."""

    key: Key
    content: bytes | None
    tombstone: bool
    written: str | None
    moved_to: Key | None
    failure: Failure | None
    # Other objects that ask for this address, with their bytes.
    claimants: dict[Key, bytes]
    # Those of all these objects that the source lacks, or that the last snapshot could not read.
    missing: Set[Key] = frozenset()
    permit: Replacing = Replacing.NOTHING


class Batch(NamedTuple):
    now: int
    context: bytes
    coverage: bytes  # as JSON; empty while no watcher follows the source
    may_delete: bool
    # Until this epoch's first plan, the context may not yet keep what derived records must not lose.
    is_planned: bool
    # It is part of a backlog, while another cluster writes to the same target.
    gives_way: bool
    items: list[Item]


class Result(NamedTuple):
    """With nothing but the key, it goes back to its old place in the queue."""

    key: Key
    done: bool = False
    digest: str | None = None  # what a finished write left; None after a deletion
    failure: Failure | None = None
    delay: float | None = None
    park: bool = False
    may_land_late: bool = False
    # The record is as it was, and `digest` says how that is. A plan must permit replacing it.
    needs_permit: bool = False
    altered: Alteration | None = None
    forget: bool = False  # its kind is no longer this target's


class ShardLedger(LedgerAccess):
    _script_name = "syncing"

    def __init__(self, settings: Settings, cluster: str, target: str, shard: int) -> None:
        super().__init__(settings, cluster, target=target, shard=shard)

    def acquire(self) -> bool:
        """Take the lease, or raise Fenced with the reason for doing nothing. True when the target is down."""
        granted, detail = self._call("acquire")
        if not granted:
            raise Fenced(detail.decode())
        return bool(detail)

    def renew(self) -> bool:
        """False when no request may begin now, as under a pause."""
        return self._call("renew") is None

    def release(self) -> bool:
        """True when work remains, and the caller must queue the next task."""
        return bool(self._call("release"))

    def take(self, limit: int, *, share: int | None = None, ruling_kind: str | None = None) -> Batch:
        """A batch that gives way has at most `share` keys."""
        reply = self._call("take", limit=limit, share=min(limit, share or limit), ruling_kind=ruling_kind)
        now, context, coverage, *flags, items = reply
        followed, planned, gives_way = map(bool, flags)
        return Batch(
            now, context or b"", coverage or b"", followed, planned, gives_way, [_item(*each) for each in items]
        )

    def redirect(self, item: Item, address: Key | None) -> None:
        """Hand the object to the shard of the address that it names; None ends that."""
        leaves_old = item.moved_to is not None and item.moved_to != address
        self._call(
            "redirect",
            key=item.key,
            old=self._routed(item.moved_to) if item.moved_to and leaves_old else None,
            new=self._routed(address) if address else None,
            vouched=item.content is not None or item.tombstone,
            # The record under the object's own name is now surplus, and a plan must judge it.
            leaves_record=item.moved_to is None and item.written is not None,
        )

    def begin_writes(self, addresses: list[Key]) -> bool:
        """False when they may not begin."""
        return self._call("begin_writes", addresses=addresses) is None

    def settle(self, results: Iterable[Result], counts: Mapping[str, float] = {}) -> None:
        self._call("settle", results=[_encoded(result) for result in results], counts=counts)

    def doubt(self, addresses: Iterable[Key]) -> None:
        self._call("doubt", addresses=[self._routed(address) for address in addresses])

    def want_plan(self) -> None:
        self._call("want_plan")

    def set_down(self, reason: str | None) -> None:
        self._call("set_down", reason=reason)


def _item(
    key: bytes,
    content: bytes | None,
    tombstone: int,
    written: bytes | None,
    moved_to: bytes | None,
    failure: bytes | None,
    claimants: list[Any],
    missing: list[bytes],
    permit: int,
) -> Item:
    return Item(
        Key(key.decode()),
        content,
        bool(tombstone),
        None if written is None else written.decode(),
        Key(moved_to.decode()) if moved_to else None,
        Failure(**orjson.loads(failure)) if failure else None,
        {Key(other.decode()): its_content for other, its_content in claimants if its_content is not None},
        as_keys(missing),
        Replacing(permit),
    )


def _encoded(result: Result) -> dict[str, Any]:
    fields = {name: value for name, value in result._asdict().items() if value}
    if result.failure:
        fields["failure"] = orjson.dumps(result.failure).decode()
    if result.altered:
        fields["altered"] = orjson.dumps(result.altered).decode()
    if result.delay is not None:
        fields["delay"] = round(result.delay * 1000)
    return fields
