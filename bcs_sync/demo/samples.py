"""Made-up objects, in the form in which the Mesos scheduler writes them. Addresses are only text."""

from hashlib import sha256
from typing import Any

import orjson

Json = dict[str, Any]

_BORN = 1_700_000_000
_ZERO_TIME = "0001-01-01T00:00:00Z"


def _metadata(namespace: str, name: str, app: str) -> Json:
    return {"name": name, "namespace": namespace, "creationTimestamp": _ZERO_TIME, "labels": {"app": app}}


def taskgroup_id(namespace: str, app: str, index: int, generation: int = 0) -> str:
    return f"{index}.{app}.{namespace}.10001.{(_BORN + generation) * 10**9 + index}"


def application(namespace: str, name: str, taskgroups: list[str]) -> Json:
    return {
        "Kind": "application",
        "ID": name,
        "Name": name,
        "ObjectMeta": _metadata(namespace, name, name),
        **dict.fromkeys(("DefineInstances", "Instances", "RunningInstances"), len(taskgroups)),
        "RunAs": namespace,
        "Status": "Running",
        "LastStatus": "Deploying",
        **dict.fromkeys(("Created", "UpdateTime", "LastUpdateTime"), _BORN),
        "Message": "application is running",
        "Pods": [{"name": each} for each in taskgroups],
    }


def taskgroup(namespace: str, app: str, index: int, generation: int = 0, status: str = "Running") -> Json:
    name = taskgroup_id(namespace, app, index, generation)
    host, resources = f"192.0.2.{index % 250 + 1}", {"Cpus": 0.5, "Mem": 256, "Disk": 0}
    executor_state = {
        "ID": sha256(name.encode()).hexdigest(),
        "Name": f"bcs-container-{name}",
        "Pid": 4100,
        "StartAt": "2023-11-14T22:13:21.123456789Z",
        "FinishAt": _ZERO_TIME,
        "Status": "running",
        "Healthy": True,
        "Hostname": f"{app}-{index}",
        "NetworkMode": "bridge",
        "IPAddress": f"198.51.100.{index % 250 + 1}",
        "NodeAddress": host,
        "Message": "container is running",
    }
    shared = {
        "Kind": "application",
        "RunAs": namespace,
        "Status": status,
        "LastStatus": "Starting",
        "UpdateTime": _BORN + generation,
        "LastUpdateTime": _BORN + generation,
        "KillPolicy": {"gracePeriod": 10},
    }
    task = {
        **shared,
        **dict.fromkeys(("Hostame", "Command", "ImagePullUser", "ImagePullPasswd", "Message"), ""),
        **dict.fromkeys(("Arguments", "Parameters", "Volumes", "HealthChecks", "HealthCheckStatus", "Uris")),
        **dict.fromkeys(("Privileged", "ForcePullImage", "Cpuset", "IsChecked"), False),
        **dict.fromkeys(("ConsecutiveFailureTimes", "LocalMaxConsecutiveFailures"), 0),
        **dict.fromkeys(("ID", "Name"), f"{_BORN}.0.{name}"),
        "AppId": app,
        "Image": f"images.example.com/{namespace}/{app}:1.4.0",
        "Network": "BRIDGE",
        "NetworkType": "cnm",
        "PortMappings": [{"ContainerPort": 8080, "HostPort": 31000 + index, "Name": "http", "Protocol": "http"}],
        "Env": {"MODE": "prod"},
        "Labels": {"app": app},
        "DataClass": {"Resources": resources, "LimitResources": resources, "Msgs": [], "ProcInfo": None},
        "Healthy": True,
        "OfferId": f"offer-{index}",
        "AgentId": f"agent-{index}",
        "AgentHostname": f"node-{index}",
        "AgentIPAddress": host,
        "StatusData": orjson.dumps(executor_state).decode(),
    }
    return {
        **shared,
        **dict.fromkeys(("ID", "ExecutorID"), name),
        "Name": f"{app}-{index}",
        "AppID": app,
        "ObjectMeta": _metadata(namespace, name, app),
        "AgentID": f"agent-{index}",
        "InstanceID": index,
        "Taskgroup": [task],
        "RestartPolicy": {"policy": "OnFailure", "interval": 5, "backoff": 10},
        "VersionName": str(_BORN * 10**9),
        "StartTime": _BORN + generation,
        "ReschededTimes": generation,
        "HostName": f"node-{index}",
        "Message": f"pod is {status.lower()}",
        "LaunchResource": resources,
        "CurrResource": resources,
        "BcsEventMsg": None,
    }


def companions(namespace: str, app: str) -> dict[str, Json]:
    """An application's deployment, service, endpoint, configmap and secret, by kind."""
    port = {"name": "http", "protocol": "http", "servicePort": 80}
    bodies: dict[str, Json] = {
        "deployment": {"selector": {"app": app}, "status": "Running", "application": {"name": app}},
        "service": {"spec": {"selector": {"app": app}, "ports": [port]}},
        "endpoint": {"eps": [{"networkMode": "bridge", "nodeIP": "192.0.2.1", "containerIP": "198.51.100.1"}]},
        "configmap": {"datas": {"app.ini": {"type": "file", "content": "bGFuZz1lbgo="}}},
        "secret": {"datas": {"token": {"content": "ZXhhbXBsZQ=="}}},
    }
    return {
        kind: {"apiVersion": "v4", "kind": kind, "metadata": _metadata(namespace, app, app), **body}
        for kind, body in bodies.items()
    }


def exported_service(namespace: str, app: str) -> Json:
    service = companions(namespace, app)["service"]
    service["metadata"]["labels"]["BCSGROUP"] = "external"
    return service
