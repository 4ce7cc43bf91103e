"""Reads the containers of pods. Before release 3.13.10 that takes a call for each pod, so the answers are kept."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from bcs_sync.api.errors import Refused
from bcs_sync.model.batches import batched
from bcs_sync.systems.cmdb.kube.client import BAD_REQUEST, KubeClient
from bcs_sync.systems.cmdb.kube.fields import MOUNT, Json, with_plain_dots
from bcs_sync.systems.cmdb.kube.inherited import IS_KEPT, is_inherited
from bcs_sync.systems.cmdb.settings import Cmdb

# A process that only writes never lists, and so is never told which pods have gone.
_MOST_PODS = 100_000


class Containers:
    """CMDB can neither change a container nor add one to a pod, so what is kept never goes out of date."""

    def __init__(self, client: KubeClient, settings: Cmdb) -> None:
        self._client, self._unrecorded = client, settings.unrecorded_fields()
        self._compares_all = settings.replace_inherited_pods
        self._used: dict[tuple[Any, ...], bytes] = {}
        self._unused: dict[tuple[Any, ...], bytes] = {}

    def added_to(self, pods: Iterable[Json]) -> Iterator[Json]:
        for chunk in batched(pods, 500):
            found = self._of_all(chunk)
            for pod in chunk:
                yield self._compared(pod | {"containers": self._of_one(pod) if found is None else found[pod["id"]]})

    def _compared(self, pod: Json) -> Json:
        """Without the fields that we do not record. A pod cannot be updated, so its full-width dots are accepted."""
        for container in pod["containers"]:
            if not self._compares_all:
                for name in self._unrecorded:
                    container.pop(name, None)
            container["mounts"] = [{name: each.get(name) for name in MOUNT} for each in container.get("mounts") or ()]
        return with_plain_dots(pod) | {IS_KEPT: not self._compares_all and is_inherited(pod)}

    def forget_unused(self) -> None:
        """Those that nobody has asked for since the last call."""
        self._used, self._unused = {}, self._used

    def _of_all(self, pods: Sequence[Json]) -> dict[Any, list[Json]] | None:
        found: dict[Any, list[Json]] = {pod["id"]: [] for pod in pods}
        try:
            for container in self._client.find_among("container", "bk_pod_id", found):
                found.get(container.get("bk_pod_id"), []).append(container)
        except Refused as refusal:
            if refusal.code not in BAD_REQUEST:
                raise
            return None
        return found

    def _of_one(self, pod: Json) -> Any:
        # A restored database gives out ids again.
        key = (pod["id"], pod.get("name"), pod.get("create_time"))
        kept = self._used.get(key) or self._unused.pop(key, None)
        kept = kept or orjson.dumps(list(self._client.find("container", bk_pod_id=pod["id"])))
        if len(self._used) >= _MOST_PODS:
            self.forget_unused()
        self._used[key] = kept
        return orjson.loads(kept)
