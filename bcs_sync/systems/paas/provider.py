"""paas-cc, which knows the clusters of each project and the project's CMDB business."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

from bcs_sync.api.errors import TargetError
from bcs_sync.net.http import Malformed, Servers, data_of
from bcs_sync.systems.paas.settings import Paas


class Listing(NamedTuple):
    businesses: dict[str, int]  # by cluster id
    # Why some project's clusters are unknown. A cluster's absence then proves nothing.
    errors: list[str]


def list_clusters(settings: Paas) -> Listing:
    """Raises TargetError when the projects cannot be listed."""
    # The API gateway reads credentials from this header; the older ESB reads them from the body.
    login = {}
    if settings.app_code and settings.app_secret:
        login = {"app_code": settings.app_code, "app_secret": settings.app_secret.get_secret_value()}
    headers = {"X-Bkapi-Authorization": json.dumps({f"bk_{key}": value for key, value in login.items()})}
    servers = Servers(
        lambda: [settings.url],
        timeout=settings.timeout,
        tls=settings.tls,
        headers=headers if login else {},
        secret=login.get("app_secret", ""),
    )

    def ask(path: str, unwrap: Callable[[dict[str, Any]], Any]) -> Any:
        return servers.call("GET", path, login, unwrap=unwrap, is_read=True)

    listing = Listing({}, [])
    for project, biz_id in ask("/projects/?desire_all_data=1", _projects):
        try:
            clusters = ask(f"/projects/{quote(project, safe='')}/clusters", partial(_clusters, settings.environment))
            listing.businesses.update(dict.fromkeys(clusters, biz_id))
        except TargetError as error:
            listing.errors.append(f"project {project}: {error}")
    return listing


def _projects(envelope: dict[str, Any]) -> list[tuple[str, int]]:
    projects = data_of(envelope)
    if not isinstance(projects, list) or not projects:
        raise Malformed("a list of at least one project")
    found = []
    for project in projects:
        match project:
            case {"project_id": str(project_id), "cc_app_id": int(biz_id)} if project_id.strip("."):
                found += [(project_id, biz_id)] if biz_id > 0 else []
            case _:
                raise Malformed("a project_id and a cc_app_id for each project")
    return found


def _clusters(environment: str, envelope: dict[str, Any]) -> list[str]:
    match data_of(envelope):
        case {"count": 0}:
            return []
        case {"results": list(clusters)} if all(
            isinstance(each, dict) and isinstance(each.get("cluster_id"), str) for each in clusters
        ):
            return [
                each["cluster_id"]
                for each in clusters
                if each["cluster_id"] and each.get("environment", "") == environment
            ]
    raise Malformed("a list of clusters")
