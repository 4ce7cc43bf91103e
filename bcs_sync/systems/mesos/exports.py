"""Export services, which bcs-loadbalance reads: a service together with its taskgroups' addresses. Pure."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from bcs_sync.systems.mesos.reports import Json, executor_state, present

_WEIGHT_PREFIX = "BCS-WEIGHT-"


class ExportBackend(NamedTuple):
    port_name: str
    ip: str
    port: int


class Supply(NamedTuple):
    """The few facts of a taskgroup that export services use."""

    namespace: str
    labels: dict[str, str]
    backends: tuple[ExportBackend, ...]

    def is_selected_by(self, service: Json) -> bool:
        selector = service["spec"]["selector"] or {}
        return self.namespace == service["metadata"]["namespace"] and selector.items() <= self.labels.items()


def supply_of(group: Json) -> Supply | None:
    tasks = present(group["Taskgroup"])
    if group["Status"] not in ("Running", "Lost") or not tasks or tasks[0]["Labels"] is None:
        return None
    backends = []
    for task in tasks:
        mappings = present(task["PortMappings"])
        state = executor_state(task) if mappings else {}
        backends += [_backend(task, state, mapping) for mapping in mappings]
    usable = tuple(backend for backend in backends if backend.ip and backend.port > 0)
    return Supply(group["ObjectMeta"]["namespace"], tasks[0]["Labels"], usable) if usable else None


def _backend(task: Json, state: Json, mapping: Json) -> ExportBackend:
    network = task["Network"].lower()
    if network == "host":
        return ExportBackend(mapping["Name"], state["NodeAddress"], mapping["ContainerPort"])
    if (network == "bridge" or task["NetworkType"].lower() == "cnm") and mapping["HostPort"] > 0:
        return ExportBackend(mapping["Name"], state["NodeAddress"], mapping["HostPort"])
    return ExportBackend(mapping["Name"], state["IPAddress"], mapping["ContainerPort"])


def is_exported(service: Json) -> bool:
    return bool(service["metadata"].get("labels", {}).get("BCSGROUP"))


def export_service(service: Json, backends: Iterable[ExportBackend]) -> Json:
    metadata = service["metadata"]
    labels = metadata["labels"]
    ports = [
        {
            **({"name": port["name"]} if port["name"] else {}),
            "BCSVHost": port.get("domainName", ""),
            **{field: port[field] for field in ("path", "protocol", "servicePort")},
        }
        for port in service["spec"]["ports"] or ()
    ]
    export = {
        "metadata": metadata,
        "cluster": labels.get("io.tencent.bcs.cluster", ""),
        "namespace": metadata["namespace"],
        "serviceName": metadata["name"],
        "serviceWeight": {
            label.removeprefix(_WEIGHT_PREFIX): _weight(text)
            for label, text in labels.items()
            if label.startswith(_WEIGHT_PREFIX)
        },
        "ports": ports,
        "BCSGroup": labels["BCSGROUP"].split(","),
        "sslcert": False,
        "balance": labels.get("BCSBALANCE", ""),
        "maxconn": 0,
    }
    return with_backends(export, backends)


def _weight(text: str) -> int:
    match = re.fullmatch(r"([+-]?)0*([0-9]{1,19})", text)
    weight = int(match[1] + match[2]) if match else 0
    return weight if -(2**63) <= weight < 2**63 else 0


def with_backends(export: Json, backends: Iterable[ExportBackend]) -> Json:
    """The canonical form: each port's backends are sorted and distinct, or null when there are none."""
    by_port: dict[str, list[Json]] = {}
    for port_name, ip, port in sorted(set(backends)):
        by_port.setdefault(port_name, []).append({"targetIP": ip, "targetPort": port})
    ports = [{**port, "backends": by_port.get(port.get("name", ""))} for port in export["ports"] or ()]
    return {**export, "ports": ports or None}


def backends_of(export: Any) -> list[ExportBackend]:
    """Raises ValueError for a record that is no export service."""
    try:
        return [
            ExportBackend(port.get("name", ""), each["targetIP"], each["targetPort"])
            for port in export["ports"] or ()
            for each in port["backends"] or ()
        ]
    except (AttributeError, KeyError, TypeError):
        raise ValueError("not an export service") from None
