"""`k8s-watch` and `import` on a real API server, against the recording of bcs-k8s-watch."""

import json
import re
import tomllib
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bcs_sync.local.servers import free_port
from bcs_sync.net.server import Request
from tests.support import golden
from tests.support.fleet import own_fleet
from tests.support.gateway import TOKEN
from tests.support.kube_cmdb.synchronizer import fill
from tests.support.kube_fleet import ID
from tests.support.kubernetes import ApiServer, path_of
from tests.support.servers import Etcd
from tests.support.targets import FakeStorage
from tests.support.upstream import KUBE_SYNC
from tests.support.waiting import eventually
from tests.support.web import fetch

pytestmark = pytest.mark.long

RECORDING = golden.load("today/k8s-watch")
AT_START = RECORDING["requests"][: RECORDING["requests_at_start"]]
EVENTS = "/bcsstorage/v1/events"
# What an API server makes up anew in each run.
MADE_UP = {
    *("uid", "resourceVersion", "creationTimestamp", "lastPhaseTransitionTime", "lastTransitionTime"),
    *("controller-uid", "batch.kubernetes.io/controller-uid"),
}


def as_of_this_run(recorded, live):
    if isinstance(recorded, dict) and isinstance(live, dict):
        return {
            key: live[key] if key in MADE_UP else as_of_this_run(each, live.get(key)) for key, each in recorded.items()
        }
    if isinstance(recorded, list) and isinstance(live, list):
        return [as_of_this_run(*pair) for pair in zip(recorded, live, strict=True)]
    return recorded


def records_after(requests):
    records = {}
    for each in requests:
        if each["method"] == "DELETE":
            records.pop(each["path"], None)
        elif each["method"] == "PUT" and each["path"] != EVENTS:
            records[each["path"]] = each["body"]["data"]
    return records


def events_among(requests):
    """Each once, since a repeat has no effect. The time of one that has none is when it was made."""
    bodies = (each["body"] for each in requests if (each["method"], each["path"]) == ("PUT", EVENTS))
    # An API server that has just started may tell of its own repairs.
    bodies = (each for each in bodies if each["data"].get("reportingComponent") != "ipallocator-repair-controller")
    timeless = (each | {"eventTime": 0} if each["data"]["metadata"]["name"] == "no-times" else each for each in bodies)
    return sorted({json.dumps(golden.without(each, *MADE_UP), sort_keys=True) for each in timeless})


def received(storage):
    return [{"method": each.method, "path": each.path, "body": each.json()} for each in list(storage.requests)]


def store(storage, records):
    for path, data in records.items():
        storage.application(Request("PUT", path, {}, json.dumps({"data": data}).encode()))


class Cluster:
    def __init__(self, api, fleet):
        self.api, self.fleet = api, fleet

    def play(self, phase):
        for step in (each for each in RECORDING["steps"] if each["phase"] == phase):
            self.api.call(step["method"], step["path"], body := step.get("body"))
            if step["path"].endswith("customresourcedefinitions"):
                self._await_kind(body["spec"]["group"], body["spec"]["names"]["plural"])

    def _await_kind(self, group, plural):
        def is_served():
            groups = [each["name"] for each in self.api.call("GET", "/apis")["groups"]]
            return group in groups and f'"{plural}"' in json.dumps(self.api.call("GET", f"/apis/{group}/v1"))

        eventually(is_served)

    def upstreams_records(self, requests):
        """As upstream would have written them for this API server."""
        records = records_after(requests)
        return {path: as_of_this_run(data, self._live(data)) for path, data in records.items()}

    def _live(self, data):
        return self.api.call("GET", f"{path_of(data)}/{data['metadata']['name']}")

    def start(self, storage):
        """With a new private Redis, since its folder is named after the port."""
        folder, ports = self.fleet.folder, {"port": free_port(), "metric_port": free_port()}
        self.api.kubeconfig(folder / "kubeconfig")
        config = RECORDING["config"] | ports | {"bcs": {"custom-storage-endpoints": storage.url}}
        (folder / "watch.json").write_text(json.dumps(config))
        (folder / "filter.json").write_text(json.dumps(RECORDING["filter"]))
        self.fleet.start("k8s-watch", "-f", "watch.json", "--alsologtostderr", "-v", "3")
        file = eventually(lambda: re.search(rf"--config (\S+-{ports['metric_port']}/\S+)`", self.fleet.log()))[1]
        eventually(lambda: self.fleet.log().count("started a private Redis") == self.fleet.log().count("--config"))
        self.fleet.settle("--config", file)
        return SimpleNamespace(**ports, options=("--config", file))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, beyond_redis):
    folder = tmp_path_factory.mktemp("k8s-watch")
    etcd = Etcd(folder / "etcd").start()
    api = ApiServer(folder / "api", etcd, service_range="203.0.113.0/24").start()
    with own_fleet(folder, None) as fleet:
        yield Cluster(api, fleet)
    api.stop()
    etcd.stop()


@pytest.fixture(scope="module")
def replay(cluster):
    """What was seen after each phase. Nothing runs afterwards."""
    fleet, seen = cluster.fleet, SimpleNamespace()
    cluster.play("before start")
    running = cluster.start(fleet.storage)
    seen.at_start, seen.upstreams_at_start = received(fleet.storage), cluster.upstreams_records(AT_START)
    cluster.play("while running")
    eventually(lambda: fleet.storage.records(ID, "Gadget"))
    fleet.settle(*running.options)
    seen.at_end, seen.upstreams_at_end = received(fleet.storage), cluster.upstreams_records(RECORDING["requests"])
    seen.problems = fleet.problems(*running.options)
    seen.health = fetch(running.port, "/healthz")
    families = text_string_to_metric_families(fetch(running.metric_port, "/metrics").text)
    seen.samples = [each for family in families for each in family.samples]
    fleet.stop()
    return seen


def test_the_first_sync_stores_the_recorded_records(replay):
    assert records_after(replay.at_start) == replay.upstreams_at_start


def test_the_first_sync_sends_the_recorded_events(replay):
    assert events_among(replay.at_start) == events_among(AT_START)


def test_later_changes_leave_the_recorded_records_but_for_a_heartbeat(replay):
    [node] = (path for path in replay.upstreams_at_end if path.endswith("/Node/node-a"))
    assert records_after(replay.at_end) == replay.upstreams_at_end | {node: replay.upstreams_at_start[node]}


def test_later_events_are_the_recorded_ones(replay):
    assert events_among(replay.at_end) == events_among(RECORDING["requests"])


def test_masks_that_match_nothing_and_kinds_that_are_absent_are_no_problem(replay):
    assert replay.problems == ""


def test_the_health_route_answers_as_upstreams(replay):
    assert (replay.health.status_code, replay.health.text) == (200, "ok")


def test_the_metrics_have_upstreams_names_and_labels(replay):
    def value(name, **labels):
        [sample] = (each for each in replay.samples if (each.name, each.labels) == (name, labels))
        return sample.value

    requests = "bkbcs_k8swatch_storage_request"
    put = {"cluster_id": ID, "method": "PUT", "status": "success"}
    events = sum((each["method"], each["path"]) == ("PUT", EVENTS) for each in replay.at_end)
    assert value(f"{requests}_total_num", **put, handler="events", resource_type="Event") == events
    assert value(f"{requests}_total_num", **put, handler="k8s_cluster_type_name", resource_type="Node") == 3
    jobs = put | {"handler": "k8s_cluster_namespace_type_name", "resource_type": "Job"}
    assert value(f"{requests}_latency_time_count", **jobs) == 1
    assert value("bkbcs_k8swatch_queue_handler_total_num", cluster_id=ID, handler="Widget") == 0
    assert value("bkbcs_k8swatch_queue_handler_discard_events", cluster_id=ID, handler="Event") == 0
    assert value("bcs_k8s_watch_cache_keys_num", watcher="Pod") == 3
    assert value("bcs_k8s_watch_queue_watcher_queue_num", watcher="Pod") == 0


def test_the_metrics_lack_the_names_for_mesos(replay):
    assert {each.name.split("_")[1] for each in replay.samples if each.name.startswith("bkbcs_")} == {"k8swatch"}


def test_a_takeover_deletes_nothing_and_rewrites_no_record(cluster, replay):
    storage, fleet = FakeStorage(), cluster.fleet
    store(storage, replay.upstreams_at_end)
    try:
        running = cluster.start(storage)
        [status] = json.loads(fleet.run("status", "--json", *running.options).stdout)["clusters"]
        fleet.stop()
    finally:
        storage.stop()
    assert [each["records"] for each in status["targets"]] == [len(replay.upstreams_at_end)]
    assert storage.writes(ID) == []


def import_files(fleet, gateway):
    """The recorded watcher in its pod, and a synchronizer. Then the secrets that `import` asks for."""
    watcher = RECORDING["config"] | {"k8s": {}, "bcs": {"custom-storage-endpoints": fleet.storage.url}}
    synchronizer = KUBE_SYNC | {
        "synchronizer": {"customResourceTypes": {ID: ["Widget"]}},
        "client": {},
        "bcsapi": KUBE_SYNC["bcsapi"] | {"http_addr": gateway.url, "grpc_addr": gateway.url},
        "cmdb": KUBE_SYNC["cmdb"] | {"server": fleet.cmdb.url},
    }
    for name, content in {"watch": watcher, "filter": RECORDING["filter"], "sync": synchronizer}.items():
        (fleet.folder / f"{name}.json").write_text(json.dumps(content))
    fleet.settings = tomllib.loads(fleet.run("import", "watch.json", "sync.json").stdout) | {"redis": fleet.redis.url}
    (fleet.folder / "bcs-token").write_text(f"{TOKEN}\n")
    (fleet.folder / "cmdb-app-secret").write_text("made-up\n")


def test_imported_files_take_storage_and_cmdb_over_through_the_gateway(cluster, replay, fleet, gateway):
    records = replay.upstreams_at_end
    store(fleet.storage, records)
    (cmdb := fleet.use_kube_api()).add_host("192.0.2.10")
    cmdb.add_host("192.0.2.11")
    # The second node's host came after upstream's last pass.
    fill(
        cmdb, [each for path, each in records.items() if "/Node/node-b" not in path], uid=ID, name=ID, custom=["Widget"]
    )
    pod_id = cmdb.records("pod")["cart-1-a"]["id"]
    entry = gateway.add(ID, cluster.api)
    import_files(fleet, gateway)

    fleet.settings["defaults"]["dry_run"] = True
    rows = json.loads(fleet.run("diff", "--json", expect=None).stdout)
    assert sorted((each["target"], each["action"], each["kind"]) for each in rows) == [
        *(("cmdb", "create", kind) for kind in ("CronJob", "Job", "Node")),
        ("cmdb", "update", "cluster"),
    ]
    assert entry["clusterName"] in json.dumps(rows)

    fleet.settings["clusters"][0]["dry_run"] = False
    fleet.start_roles()
    fleet.start("beat")
    fleet.settle()
    assert (fleet.problems(), cmdb.records("cluster").keys()) == ("", {entry["clusterName"]})
    assert fleet.storage.events(ID)
    assert fleet.storage.writes(ID) == [each for each in cmdb.requests if each.method == "DELETE"] == []
    assert cmdb.records("pod")["cart-1-a"]["id"] == pod_id
    fleet.stop()
