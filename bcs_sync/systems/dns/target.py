"""DNS: one record for each service's name, made of all the keys at and below it in etcd.

A VIP service and the endpoint of its name both ask for that record, and the service wins.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson

from bcs_sync.api.errors import Unconvertible
from bcs_sync.api.gate import WriteGate
from bcs_sync.api.specs import Setup
from bcs_sync.api.target import Applied, Limits, Record, Target, Write, digest_of, no_record
from bcs_sync.model.findings import Finding
from bcs_sync.model.keys import Key, kind_of, make_key, split_key
from bcs_sync.systems.dns import dns_keys
from bcs_sync.systems.dns.etcd import EtcdClient
from bcs_sync.systems.dns.settings import DNS_NAME, Dns, number_in
from bcs_sync.systems.mesos.reports import decode_node


class DnsTarget(Target):
    def __init__(self, setup: Setup[Dns]) -> None:
        table, self._cluster = setup.settings, setup.cluster
        self.limits = Limits(table.concurrency, 4 * table.concurrency, table.max_writes_per_second)
        self._ttl, self._zone_name = table.ttl, f"{number_in(setup.cluster.id)}.{table.zone}"
        self._root = "/".join([table.path, *reversed(self._zone_name.split(".")), "svc"])
        self._etcd = EtcdClient(table)

    def records(self) -> Iterator[Record]:
        names: dict[Key, dict[str, Any]] = {}
        for key, value in self._etcd.below(self._root):
            match key.removeprefix(f"{self._root}/").split("/", 2):
                case [namespace, name, *rest]:
                    names.setdefault(make_key(DNS_NAME, namespace, name), {})["".join(rest)] = _parsed(value)
        return (_record(*each) for each in names.items())

    def read(self, address: Key) -> Record | None:
        folder = self._folder(address)
        if kind_of(address) != DNS_NAME or not (found := self._etcd.at_and_below(folder)):
            return None
        return _record(address, {key[len(folder) + 1 :]: _parsed(value) for key, value in found.items()})

    def apply(self, writes: Sequence[Write], gate: WriteGate) -> Applied:
        counts: list[Counter[str]] = []

        def send(write: Write) -> None:
            counts.append(self._make(write.address, write.record.body if write.record else {}))

        outcomes = gate.run(send, {write.address: write for write in writes})
        return Applied(outcomes, counts=sum(counts, Counter()))

    def probe(self) -> None:
        next(self._etcd.below(self._root, limit=1), None)

    def check(self) -> str:
        self.probe()
        if not self._cluster.dry_run:
            self._etcd.try_write(self._root)
        return f"it answers; names go under svc.{self._zone_name}"

    def _folder(self, address: Key) -> str:
        return "/".join([self._root, *split_key(address)[1:]])

    def _make(self, address: Key, values: Mapping[str, Any]) -> Counter[str]:
        folder = self._folder(address)
        stored, wanted = self._etcd.at_and_below(folder), {f"{folder}/{rest}": value for rest, value in values.items()}
        puts = {key: orjson.dumps(value) for key, value in wanted.items() if _parsed(stored.get(key, b"")) != value}
        deletions = stored.keys() - wanted.keys()
        self._etcd.change(puts, deletions)
        return Counter({"keys put": len(puts), "keys delete": len(deletions)})

    def convert(self, key: Key, content: bytes, context: bytes) -> Record:
        kind = kind_of(key)
        value = decode_node(kind, content)
        if kind == "service" and not dns_keys.is_vip(value):
            return no_record(key, Finding("no-virtual-ip"))
        namespace, name = value["metadata"]["namespace"], value["metadata"]["name"]
        for what, label in (("namespace", namespace), ("name", name)):
            if not dns_keys.is_label(label):
                raise Unconvertible(Finding("unfit-for-dns", what=what, name=repr(label[:100])))
        address = make_key(DNS_NAME, namespace.lower(), name.lower())
        keys = (dns_keys.of_vip if kind == "service" else dns_keys.of_pods)(value, self._ttl)
        record = _record(address, keys.values) if keys.values else no_record(address, Finding("no-address-to-answer"))
        return record._replace(remark=Finding("left-out-of-dns", part=keys.left_out[0]) if keys.left_out else "")


def _record(address: Key, values: dict[str, Any]) -> Record:
    return Record(address, values, digest_of(orjson.dumps(values, option=orjson.OPT_SORT_KEYS)))


def _parsed(value: bytes) -> Any:
    with suppress(orjson.JSONDecodeError):
        if len(value) < 500:  # ours are short and flat
            return orjson.loads(value)
    return "(not one of our values)"
