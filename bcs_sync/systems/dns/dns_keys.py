"""The keys below one service's name, in the layout that CoreDNS's etcd plugin serves. Pure.

A name answers with every key below it, so each key holds one of the service's own addresses.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any

from bcs_sync.model.findings import Finding, Text

Json = dict[str, Any]

_LABEL = re.compile(r"[a-z0-9_-]{1,63}", re.ASCII | re.IGNORECASE)
_HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.){0,9}[a-z0-9_-]*[a-z][a-z0-9_-]*\.?", re.ASCII | re.IGNORECASE)
# From an SRV key up to the service's own name.
_SRV_DEPTH = 3


def is_label(text: str) -> bool:
    """To CoreDNS, `any` is a wildcard."""
    return bool(_LABEL.fullmatch(text)) and text.lower() != "any"


def is_vip(service: Json) -> bool:
    return service["spec"].get("type") in ("ClusterIP", "Integration")


@dataclass
class Keys:
    ttl: int
    values: dict[str, Json] = field(default_factory=dict)  # by the rest of the key
    left_out: list[Text] = field(default_factory=list)

    def add(self, folder: str, host: str, ports: Iterable[tuple[Json, int]]) -> None:
        leaf = re.sub("[.:]", "-", host)[:63]
        self.values[f"{folder}/{leaf}"] = {"host": host, "ttl": self.ttl}
        for port, number in ports:
            protocol, name = f"_{port['protocol']}".lower(), f"_{port['name']}".lower()
            if not (port["name"] and port["protocol"] and 0 < number < 65536):
                continue
            if is_label(protocol) and is_label(name):
                value = {"host": host, "port": number, "ttl": self.ttl, "targetstrip": _SRV_DEPTH}
                self.values[f"{protocol}/{name}/{leaf}-{number}"] = value
            else:
                self.left_out.append(Finding("dns-port", name=repr(port["name"][:100])))


def _address(text: str) -> str | None:
    try:
        return None if "%" in text else str(ip_address(text.strip()))
    except ValueError:
        return None


def of_vip(service: Json, ttl: int) -> Keys:
    keys, ports = Keys(ttl), [(port, port["servicePort"]) for port in service["spec"]["ports"] or ()]
    entries = [each.strip() for each in service["spec"].get("clusterIP", ()) if each.strip() not in ("", "None")]
    for address in filter(None, map(_address, entries)):
        keys.add("_vip", address, ports)
    for entry in entries:
        # A host name becomes a CNAME, which may have nothing beside it.
        if not keys.values and _HOST_NAME.fullmatch(entry):
            keys.add("_vip", entry.lower().rstrip("."), ())
        elif not _address(entry):
            keys.left_out.append(Finding("dns-cluster-ip", name=repr(entry[:100])))
    return keys


def of_pods(endpoint: Json, ttl: int) -> Keys:
    keys = Keys(ttl)
    for entry in endpoint["eps"] or ():
        mode, pod = entry["networkMode"].lower(), entry["targetRef"]["name"]
        text = entry["nodeIP" if mode in ("bridge", "host") else "containerIP"]
        if mode == "none" or not text:
            continue
        if not (address := _address(text)):
            keys.left_out.append(Finding("dns-address", name=repr(text[:100])))
            continue
        if pod and not is_label(pod):
            keys.left_out.append(Finding("dns-pod-name", name=repr(pod[:100])))
        ports = [(port, port["containerPort"]) for port in entry.get("ports", ())]
        keys.add(pod.lower() if is_label(pod) else "_pod", address, ports)
    return keys
