"""The model: a source and a target that are plain dictionaries."""

from dataclasses import dataclass
from itertools import count

from greenlet import getcurrent

from bcs_sync.api import Limits
from bcs_sync.api.errors import NoAnswer, Refused, SourceLost, Unconvertible
from bcs_sync.api.source import Delivery
from bcs_sync.api.target import Record, SimpleTarget
from bcs_sync.model.keys import kind_of
from bcs_sync.model.objects import Coverage
from tests.model.promises import Promise
from tests.model.stage import pause

UNREADABLE = "unreadable"
STRANGERS_VALUE = "0.1000000"
# The value of this object names another's record.
ALIAS, ALIASED = "secret/n/alias", "secret/n/b"


def address_of(key):
    return ALIASED if key == ALIAS else key


def birth_of(value):
    """A value reads birth.version, so that a name that is used again is another object."""
    return value and value.partition(".")[0]


def version_of(value):
    return int(value.partition(".")[2]) if value else 0


class Cluster:
    def __init__(self):
        self.objects = {}
        self.blindness = None  # "absent" or "incomplete": what a snapshot says in place of the objects
        self.is_impersonated = False  # another cluster answers at its address
        self.connections = []
        self._numbers = count(1)

    def save(self, key, *, readable=True):
        number = next(self._numbers)
        self.objects[key] = f"{birth_of(self.objects.get(key)) or number}.{number if readable else UNREADABLE}"
        self._announce(key)

    def delete(self, key):
        if self.objects.pop(key, None):
            self._announce(key)

    def disconnect(self, blindness):
        self.blindness, self.connections = blindness, []

    def _announce(self, key):
        for connection in self.connections if not self.blindness else ():
            if connection.takes(key):
                connection.to_read.append(key)


class Connection:
    def __init__(self, cluster, kinds, selects=bool):
        self._cluster, self.kinds, self._selects = cluster, kinds, selects
        self.to_read = []
        self._in_snapshot = False
        self._identity = "another" if cluster.is_impersonated else "ours"
        self._objects = {ALIASED: STRANGERS_VALUE} if cluster.is_impersonated else cluster.objects
        cluster.connections.append(self)

    def takes(self, key):
        return kind_of(key) in self.kinds and self._selects(key)

    def begin_snapshot(self, known, kinds):
        self._in_snapshot = True
        self.to_read += [] if self._cluster.blindness else sorted(filter(self.takes, self._objects))

    def poll(self, timeout):
        return self._news()._replace(identity=self._identity)

    def _news(self):
        is_lost = self not in self._cluster.connections
        pause("read" if self.to_read or self._in_snapshot or is_lost else "idle")
        if self not in self._cluster.connections:
            raise SourceLost("gone")
        if self.to_read:
            key = self.to_read.pop(0)
            value = self._objects.get(key)
            ended = [key] if kind_of(key) == "Pod" and not value else []
            return Delivery([(key, value and value.encode())], ended=ended)
        if self._in_snapshot:
            self._in_snapshot, blindness = False, self._cluster.blindness
            return Delivery([], Coverage(**({blindness: dict.fromkeys(self.kinds, blindness)} if blindness else {})))
        return Delivery([])

    def close(self):
        pass


@dataclass(eq=False)
class Write:
    key: str
    value: str | None
    has_landed: bool = False


class Records(SimpleTarget):
    limits = Limits(concurrency=1, batch_size=4)

    def __init__(self, cluster, check):
        self.kinds = {"secret", "configmap"}
        self._source, self._check = cluster, check
        self.values, self.on_their_way = {}, []
        self._times = {}
        self.writes_sent = 0
        self.needless_writes = 0
        self.is_paused = self.was_paused = False
        self.removed_by_others = set()  # values, whose objects have gone

    def land(self, write):
        if not write.has_landed:
            write.has_landed = True
            self.on_their_way.remove(write)
            self.values.pop(write.key, None)
            self.values |= {write.key: write.value} if write.value else {}

    def convert(self, key, content, context):
        if content.endswith(UNREADABLE.encode()):
            raise Unconvertible(UNREADABLE, address=address_of(key))
        return Record(address_of(key), content.decode(), content.decode())

    def records(self):
        pause("list")
        listed = dict(self.values)
        pause("listed")
        return [self._record(key, value) for key, value in listed.items() if kind_of(key) in self.kinds]

    def write_times(self, kind):
        return [(each.address, each.written_at) for each in self.records() if kind_of(each.address) == kind]

    def read(self, address):
        pause("list")
        value = self.values.get(address)
        pause("listed")
        return value and self._record(address, value)

    def _record(self, key, value):
        """Its clock has nothing to do with the fleet's."""
        return Record(key, value, value, written_at=self._times.setdefault(value, len(self._times) + 1))

    def put(self, record, *, probably_exists):
        before = getcurrent().values_at_start.get(record.address)
        # Of two objects with one address, the one that is left may well be the older.
        is_rival = record.address == ALIASED and birth_of(before) != birth_of(record.body)
        is_newest = is_rival or version_of(record.body) >= version_of(before)
        self._check(Promise.NEWEST_WINS, is_newest, f"{record.address} went from {before} to {record.body}")
        self._check(Promise.NEWEST_WINS, record.body not in self.removed_by_others, f"{record.address} came back")
        self._check(Promise.KEEPS_TO_ITS_CLUSTER, record.body != STRANGERS_VALUE, f"{record.address} was written")
        self._send(Write(record.address, record.body))

    def delete(self, address):
        birth = birth_of(self._source.objects.get(address))
        is_live = birth and birth == birth_of(getcurrent().values_at_start.get(address))
        self._check(Promise.KEEPS_LIVE_RECORDS, not is_live, f"{address} was deleted")
        self._send(Write(address, None))

    def probe(self):
        pass

    def _send(self, write):
        self._check(Promise.HEEDS_A_PAUSE, not self.is_paused, f"{write.key} was sent")
        self._check(Promise.HEEDS_THE_KINDS, kind_of(write.key) in self.kinds, f"{write.key} was sent")
        self.writes_sent += 1
        # A pause can stop a write that the ledger has noted as begun. It must then assume that the record exists.
        if write.value or not self.was_paused:
            self.needless_writes += self.values.get(write.key) == write.value
        self.on_their_way.append(write)
        outcome = pause("write")
        if outcome == "times out":
            raise NoAnswer("timed out")
        if outcome == "is refused" and not write.has_landed:
            self.on_their_way.remove(write)
            write.has_landed = True
            raise Refused("no", code=1)
        self.land(write)
