"""The businesses and hosts of the stand-in for CMDB's kube API."""

from ipaddress import IPv6Address

from tests.support.kube_cmdb.rules import HOST_QUERY_FAILED, INVALID, Json, Refusal, matcher, require

_V4, _V6 = "bk_host_innerip", "bk_host_innerip_v6"


def _expanded(address: str) -> str:
    try:
        return IPv6Address(address.replace("%", " ")).exploded  # Go takes no zone
    except ValueError:
        raise Refusal(HOST_QUERY_FAILED) from None


def _with_expanded_addresses(rule: Json) -> Json:
    if "rules" in rule:
        return rule | {"rules": list(map(_with_expanded_addresses, rule["rules"]))}
    return rule | {"value": list(map(_expanded, rule["value"]))} if rule.get("field") == _V6 else rule


def new_host(host_id: int, addresses: str, *, biz_id: int, cloud_id: int) -> Json:
    v4 = ",".join(each for each in addresses.split(",") if ":" not in each)
    v6 = ",".join(_expanded(each) for each in addresses.split(",") if ":" in each)
    return {"bk_host_id": host_id, _V4: v4, _V6: v6, "bk_cloud_id": cloud_id, "bk_biz_id": biz_id}


def list_hosts(hosts: list[Json], biz_id: int, body: Json) -> Json:
    limit = (body.get("page") or {}).get("limit", 0)
    require(0 < limit <= 1000, INVALID, "page.limit")
    matches = matcher(_with_expanded_addresses(body.get("host_property_filter") or {}), (_V4, _V6, "bk_host_id"))
    found = [
        {name: host[name] for name in body.get("fields") or host if name in host}
        for host in hosts
        if host["bk_biz_id"] == biz_id
        and any(
            matches({field: address, "bk_host_id": host["bk_host_id"]})
            for field in (_V4, _V6)
            for address in host[field].split(",")
        )
    ]
    return {"count": len(found), "info": found[body["page"].get("start", 0) :][:limit]}


def search_businesses(businesses: set[int], body: Json) -> Json:
    """An archived business is left out, like one that never existed."""
    wanted = (body.get("condition") or {}).get("bk_biz_id")
    found = [{"bk_biz_id": each, "default": 0} for each in sorted(businesses) if wanted in (None, each)]
    return {"count": len(found), "info": found}
