"""Drives the kube target without a fleet."""

import json

from bcs_sync.api.gate import WriteGate
from bcs_sync.api.target import Write
from bcs_sync.fleet.targets import open_target
from bcs_sync.model.keys import kind_of, make_key
from bcs_sync.model.objects import Coverage, Replacing
from bcs_sync.report.comparison import Comparison, _compare_target
from bcs_sync.settings.whole import Settings
from tests.support import kubernetes as k8s
from tests.support.routes import route_of
from tests.support.targets import FakeKubeCmdb, digests

NODE, SHOP = k8s.node("node-a", "192.0.2.10"), k8s.resource("v1", "Namespace", "", "shop")
WEB = k8s.workload("StatefulSet", "shop", "web")
POD = k8s.pod("shop", "web-0", "node-a", owner=WEB)


def serving(release):
    server = FakeKubeCmdb(release)
    server.add_host("192.0.2.10")
    yield server
    server.stop()


def target_for(cmdb, table=None, *, gateway=None, **cluster):
    cluster = {"id": "C", "source": "kubernetes", "biz_id": 3} | cluster
    tables = {"cluster_manager": gateway.table} if gateway else {}
    settings = Settings(clusters=[cluster], cmdb={"url": cmdb.url} | (table or {}), **tables)
    return open_target(route_of(settings, "cmdb"))


def key_of(value):
    return make_key(value["kind"], value["metadata"].get("namespace", ""), value["metadata"]["name"])


def apply(target, *values, gone=()):
    """Returns the failures. Whatever succeeded must read back as it was wanted."""
    convert = target.converter(target.read_context())
    records = [convert(key_of(value), json.dumps(value).encode()) for value in values]
    writes = [Write(key_of(value), None) for value in gone] + [Write(each.address, each) for each in records]
    outcomes, listing = target.apply(writes, WriteGate(1)).outcomes, digests(target)
    for address, record, *_ in writes:
        assert outcomes[address] or listing.get(address) == (record and record.digest)
    return {address: error for address, error in outcomes.items() if error}


def action_of(row):
    return "replace" if row.get("replaces") else "stays" if row.get("stays") else row["action"]


def planned(target, *values):
    """What `diff` finds: the changed fields of each update, or else the action, and then the remarks."""
    found = Comparison()
    _compare_target(target, {key_of(each): json.dumps(each).encode() for each in values}, Coverage(), found)
    rows = {}
    for row in found.differences:
        paths = " ".join(each["path"] for each in row.get("fields", ()))
        rows[make_key(row["kind"], row["namespace"], row["name"])] = f"{action_of(row)} {paths}".strip()
    return rows | ({"remarks": list(map(str, found.skipped))} if found.skipped else {})


def write_all(target, *values, may_replace=Replacing.NOTHING, context=None):
    """As a first sync does, which has no leave to replace anything. Returns the failures."""
    objects = [(key_of(each), json.dumps(each).encode()) for each in values]
    convert = target.converter(
        context or target.read_context(lambda kind: [o for o in objects if kind_of(o[0]) == kind])
    )
    records = [*target.standing.values(), *(convert(*each) for each in objects)]
    writes = [Write(each.address, each if each.body else None, may_replace=may_replace) for each in records]
    return {address: error for address, error in target.apply(writes, WriteGate(1)).outcomes.items() if error}


def dropping(cmdb, field):
    def serve(request):
        if request.method != "DELETE" and "/findmany" not in request.path:
            return cmdb.application(request._replace(body=request.body.replace(f'"{field}"'.encode(), b'"unknown"')))
        return None

    cmdb.fault = serve
