"""An application under an autoscaler, with the driver and the cAdvisor that this takes."""

from typing import Any

import orjson

from bcs_sync.demo import samples
from bcs_sync.demo.mesos_services import Cadvisor, Driver
from bcs_sync.demo.scheduler import Scheduler


def autoscaler(namespace: str, app: str, *, minimum: int = 2, maximum: int = 10, **targets: float) -> dict[str, Any]:
    metrics = [
        {"type": "Resource", "name": name, "target": {"type": "AverageUtilization", "averageUtilization": target}}
        for name, target in targets.items()
    ]
    spec = {"scaleTargetRef": {"kind": "Application", "name": app}, "minInstance": minimum, "maxInstance": maximum}
    return {
        "apiVersion": "v4",
        "kind": "autoscaler",
        "metadata": {"name": app, "namespace": namespace},
        "spec": spec | {"metrics": metrics},
    }


class ScaledApplications:
    """Each taskgroup may use 0.5 cores and 256 MiB. Serve `driver` and `cadvisor`, and then `announce` the first."""

    def __init__(self, scheduler: Scheduler, cluster: str) -> None:
        self._scheduler, self._cluster = scheduler, cluster
        self.instances: dict[tuple[str, str], int] = {}
        self.driver, self.cadvisor = Driver(cluster, self.scale), Cadvisor(cores=0.25, mebibytes=128)

    def announce(self, port: int) -> None:
        info = orjson.dumps({"scheme": "http", "ip": "127.0.0.1", "port": port})
        path = f"/bcs/services/endpoints/mesosdriver/{self._cluster}/driver"
        self._scheduler.client.create(path, info, ephemeral=True, sequence=True, makepath=True)

    def scale(self, namespace: str, app: str, count: int, *, agent: str = "127.0.0.1") -> None:
        before, folder = self.instances.get((namespace, app), 0), f"application/{namespace}/{app}"
        groups = [samples.taskgroup(namespace, app, index) for index in range(max(count, before))]
        for group in groups:
            group["Taskgroup"][0]["AgentIPAddress"] = agent
        application = samples.application(namespace, app, [group["ID"] for group in groups[:count]])
        self._scheduler.save_all(
            {folder: application} | {f"{folder}/{group['ID']}": group for group in groups[before:]}
        )
        for group in groups[count:]:
            self._scheduler.delete(f"{folder}/{group['ID']}")
        self.instances[namespace, app] = count
