"""Fills the stand-in with what upstream's bcs-bkcmdb-synchronizer leaves in CMDB.

`restore` puts back the recorded records themselves. `fill` makes the like for other objects, and a test checks that it
gives the recorded records for the recorded objects.
"""

from tests.support import golden

CASES = golden.load("today/synchronizer-records")["cases"]
WRITES = golden.load("today/synchronizer-writes")["exchanges"]
RECORDED_ID = CASES[0]["record"]["uid"]

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "GameDeployment", "GameStatefulSet")
_OPERATOR_LABELS = ("io.tencent.paas.creator", "io.tencent.paas.updater")


def restore(cmdb):
    """The recorded records under their own ids, and the parents that the recording leaves out. Returns the objects."""
    server, objects = cmdb.application, [case["object"] for case in CASES if case["object"]]
    server.hosts.clear()
    for host_id in range(1, 5):
        cmdb.add_host(f"192.0.2.{host_id}", host_id=host_id)
    for case in CASES:
        server.restore(case["table"], case["record"])
        for container in case.get("containers", ()):
            server.restore("container", container)
    links = {"bk_biz_id": 3, "bk_cluster_id": 1, "cluster_uid": RECORDED_ID}
    for name, number in (("node-a", 1), ("node-c", 3)):
        status = {"addresses": [{"type": "InternalIP", "address": f"192.0.2.{number}"}]}
        objects.append(node := {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status})
        server.restore("node", links | _node(node) | {"id": number, "bk_host_id": number})
    for name, number in (("shop", 5), ("live", 11)):
        objects.append({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        server.restore("namespace", links | {"id": number, "name": name})
    server.restore("workload/pods", links | {"id": 11, "name": "pods", "bk_namespace_id": 11, "namespace": "live"})
    return objects


def fill_from(cmdb, api, *, uid, namespaces=None, **options):
    """`fill` for all that a real API server has now, or for its nodes and these namespaces."""
    paths = {kind: f"/api/v1/{kind.lower()}s" for kind in ("Node", "Namespace", "Pod")}
    versions = {each["name"]: each["preferredVersion"]["groupVersion"] for each in api.call("GET", "/apis")["groups"]}
    for version in filter(None, map(versions.get, ("apps", "tkex.tencent.com"))):
        for each in api.call("GET", f"/apis/{version}")["resources"]:
            if each["kind"] in (*_WORKLOADS, "ReplicaSet") and "/" not in each["name"]:
                paths[each["kind"]] = f"/apis/{version}/{each['name']}"
    objects = [each | {"kind": kind} for kind, path in paths.items() for each in api.call("GET", path)["items"]]

    def is_chosen(value):
        return value["kind"] == "Node" or value["metadata"].get("namespace", _name(value)) in namespaces

    fill(cmdb, objects if namespaces is None else list(filter(is_chosen, objects)), uid=uid, **options)


def fill(cmdb, objects, *, uid="C", host_id=None, custom=(), businesses=None, by_events=False, **cluster_fields):
    """As after its full pass, or after its events, whose keys have full-width dots. A node without a host gets one.

    `custom` are its customResourceTypes, which only its source code shows. `businesses` are those of some namespaces.
    """

    def of_kinds(*kinds):
        return [each for each in objects if each["kind"] in kinds]

    def add(table, biz_id, record, **links):
        return cmdb.add(table, biz_id, **links, **(_with_full_width_dots(record) if by_events else record))

    fields = {"uid": uid, "type": "SHARE_CLUSTER" if businesses else "INDEPENDENT_CLUSTER"}
    cluster = cmdb.add("cluster", **WRITES[0]["body"] | fields | cluster_fields)
    hosts = {_name(each): host_id or _host_of(cmdb, _node(each)) for each in of_kinds("Node")}
    nodes = {
        _name(each): add("node", 3, _node(each), bk_cluster_id=cluster, bk_host_id=hosts[_name(each)])
        for each in of_kinds("Node")
    }
    by_key = {(each["kind"], each["metadata"].get("namespace"), _name(each)): each for each in objects}
    for namespace in of_kinds("Namespace"):
        biz_id = (businesses or {}).get(name := _name(namespace), 3)
        parent = add("namespace", biz_id, _named(namespace), bk_cluster_id=cluster)
        holder = {"kind": "pods", "id": cmdb.add("workload/pods", biz_id, bk_namespace_id=parent, name="pods")}
        references = {}
        for value in of_kinds(*_WORKLOADS, *custom):
            if value["metadata"]["namespace"] == name and _owner(value)[0] not in custom:
                kind, record = _custom_resource(value) if value["kind"] in custom else _workload(value)
                record_id = add(f"workload/{kind}", biz_id, record, bk_namespace_id=parent)
                references[value["kind"], _name(value)] = {"kind": kind, "id": record_id}
        for pod in of_kinds("Pod"):
            node = pod["spec"].get("nodeName")
            if pod["metadata"]["namespace"] != name or pod["status"]["phase"] != "Running" or node not in nodes:
                continue
            kind, owner = _owner(pod)
            while (kind, owner) not in references and (value := by_key.get((kind, name, owner))):
                kind, owner = _owner(value)
            spec = {"bk_cluster_id": cluster, "bk_namespace_id": parent, "bk_node_id": nodes[node]}
            spec["ref"] = references.get((kind, owner), holder)
            operator = _operator(by_key.get((kind, name, owner), namespace), namespace)
            cmdb.add("pod", biz_id, spec=spec, bk_host_id=hosts[node], operator=[operator], **_pod(pod))
    cmdb.requests.clear()


def _name(value):
    return value["metadata"]["name"]


def _owner(value):
    [first, *_] = value["metadata"].get("ownerReferences") or [{}]
    return first.get("kind"), first.get("name")


def _operator(*parents):
    names = (each["metadata"].get("labels", {}).get(label) for each in parents for label in _OPERATOR_LABELS)
    return next(filter(None, names), "founder")


def _host_of(cmdb, node):
    address = node["internal_ip"][0]
    ids = (each["bk_host_id"] for each in cmdb.application.hosts if address in each["bk_host_innerip"].split(","))
    return next(ids, None) or cmdb.add_host(address)


def _with_full_width_dots(record):
    def changed(labels):
        return labels and {key.replace(".", "\uff0e"): each for key, each in labels.items()}

    if selector := record.get("selector"):
        record = record | {"selector": selector | {"match_labels": changed(selector["match_labels"])}}
    return record | {"labels": changed(record.get("labels"))}


def _named(value):
    return {"name": _name(value), "labels": value["metadata"].get("labels")}


def _node(value):
    def addresses(kind):
        return [each["address"] for each in value["status"]["addresses"] if each["type"] == kind]

    spec = value.get("spec", {})
    return _named(value) | {
        "taints": {each["key"]: each.get("value", "") for each in spec.get("taints", ())},
        "unschedulable": spec.get("unschedulable", False),
        "internal_ip": addresses("InternalIP"),
        "external_ip": addresses("ExternalIP"),
        "runtime_component": value["status"].get("nodeInfo", {}).get("containerRuntimeVersion", ""),
        "pod_cidr": spec.get("podCIDR", ""),
    }


def _custom_resource(value):
    record = {"name": _name(value), "replicas": 0}
    return "customResource", record | {"cr_kind": value["kind"], "cr_api_version": value["apiVersion"]}


def _workload(value):
    kind, spec = value["kind"], value["spec"]
    strategy = spec.get("strategy") or spec.get("updateStrategy") or {}
    given = strategy if kind == "GameDeployment" else strategy.get("rollingUpdate", {})
    rolling = {
        field: {"type": 1, "str_val": amount} if isinstance(amount, str) else {"type": 0, "int_val": amount}
        for key, field in (("maxUnavailable", "max_unavailable"), ("maxSurge", "max_surge"))
        if (amount := given.get(key)) is not None
    }
    if kind == "StatefulSet" and rolling:
        rolling["partition"] = given.get("partition")
    return kind[0].lower() + kind[1:], _named(value) | {
        "selector": {
            "match_labels": spec["selector"].get("matchLabels"),
            "match_expressions": spec["selector"].get("matchExpressions", []),
        },
        "replicas": None if kind == "DaemonSet" else spec.get("replicas", 0),
        "min_ready_seconds": None if kind == "GameStatefulSet" else spec.get("minReadySeconds", 0),
        "strategy_type": strategy.get("type", ""),
        "rolling_update_strategy": {} if kind.startswith("Game") and len(rolling) < 2 else rolling,
    }


def _pod(value):
    ids = {each["name"]: each.get("containerID") for each in value["status"].get("containerStatuses", ())}
    containers = [
        {
            "name": each["name"],
            "image": each["image"],
            "container_uid": ids[each["name"]],
            "ports": each.get("ports", []),
            "args": each.get("args"),
            "environment": [{"name": one["name"], "value": one.get("value")} for one in each.get("env", ())],
            "mounts": each.get("volumeMounts", []),
        }
        for each in value["spec"]["containers"]
        if ids.get(each["name"])
    ]
    return _named(value) | {
        "priority": value["spec"].get("priority"),
        "ip": value["status"].get("podIP", ""),
        "ips": value["status"].get("podIPs", []),
        "containers": containers,
    }
