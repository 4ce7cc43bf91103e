"""Pure conversions from a node's bytes to the form in which BCS reports the object."""

from datetime import tzinfo
from typing import Any, NamedTuple

from bcs_sync.model.findings import Finding
from bcs_sync.systems import gojson
from bcs_sync.systems.mesos.shapes import SHAPES, STATUS_DATA

Json = dict[str, Any]

# Their reports also carry `reportTime`, which the sender adds.
KINDS_WITH_REPORT_TIME = frozenset({"application", "taskgroup"})


class MesosReport(NamedTuple):
    """The namespace and name come from the value, and need not match the node's path."""

    namespace: str
    name: str
    data: Json


def decode_node(kind: str, content: bytes) -> Json:
    """Raises ShapeError when the node cannot be read."""
    if not content:
        raise gojson.ShapeError(Finding("node-empty"))
    return gojson.decode(SHAPES[kind], content)


def report(kind: str, content: bytes, zone: tzinfo) -> MesosReport:
    value = decode_node(kind, content)
    if kind == "application":
        return MesosReport(value["RunAs"], value["ID"], _application(value, zone))
    if kind == "taskgroup":
        return MesosReport(value["RunAs"], value["ID"], _taskgroup(value, zone))
    return MesosReport(value["metadata"]["namespace"], value["metadata"]["name"], value)


def _unless_empty(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def present(items: list[Json | None] | None) -> list[Json]:
    return [item for item in items or () if item is not None]


def _application(application: Json, zone: tzinfo) -> Json:
    return {
        "metadata": {**application["ObjectMeta"], "name": application["ID"]},
        "instance": application["DefineInstances"],
        "buildedInstance": application["Instances"],
        "runningInstance": application["RunningInstances"],
        "createTime": gojson.unix_time(application["Created"], zone),
        "lastUpdateTime": gojson.unix_time(application["UpdateTime"], zone),
        "status": application["Status"],
        "pods": application["Pods"],
        "kind": application["Kind"],
        **_unless_empty(lastStatus=application["LastStatus"], message=application["Message"]),
    }


def _taskgroup(group: Json, zone: tzinfo) -> Json:
    tasks = present(group["Taskgroup"])
    states = [executor_state(task) for task in tasks]
    metadata = {**group["ObjectMeta"], "name": group["ID"]}
    if tasks:
        metadata.pop("labels", None)
        metadata |= _unless_empty(labels=tasks[-1]["Labels"])
    return {
        "metadata": metadata,
        "hostName": group["HostName"],
        "kind": group["Kind"],
        "startTime": gojson.unix_time(group["StartTime"], zone),
        "lastUpdateTime": gojson.unix_time(group["UpdateTime"], zone),
        "bcsMessage": gojson.encode(group["BcsEventMsg"]),
        **_unless_empty(
            rcname=group["AppID"],
            status=group["Status"],
            lastStatus=group["LastStatus"],
            message=group["Message"],
            hostIP=tasks and tasks[-1]["AgentIPAddress"],
            podIP=next((state["IPAddress"] for state in reversed(states) if state["IPAddress"]), None),
            killPolicy=group["KillPolicy"],
            restartPolicy=group["RestartPolicy"],
            containerStatuses=[
                _container(task, state, group["ReschededTimes"], zone)
                for task, state in zip(tasks, states, strict=True)
            ],
        ),
    }


def executor_state(task: Json) -> Json:
    """An empty or unreadable StatusData spoils only itself."""
    try:
        return gojson.decode(STATUS_DATA, task["StatusData"])
    except gojson.ShapeError:
        return dict(STATUS_DATA.zero)


def _container(task: Json, state: Json, restarts: int, zone: tzinfo) -> Json:
    return {
        "name": state["Name"],
        "containerID": state["ID"],
        "image": task["Image"],
        "startTime": state["StartAt"],
        "finishTime": state["FinishAt"],
        "lastUpdateTime": gojson.unix_time(task["UpdateTime"], zone),
        "resources": {"limits": _limits(task, state), "requests": {}},
        **_unless_empty(
            restartCount=restarts,
            status=task["Status"],
            lastStatus=task["LastStatus"],
            message=state["Message"] or task["Message"],
            healCheckStatus=task["HealthCheckStatus"],
            containerPort=[_port(mapping) for mapping in present(task["PortMappings"])],
            command=task["Command"],
            args=task["Arguments"],
            networkMode=task["Network"],
            labels=task["Labels"],
            env=task["Env"],
            volumes=[_volume(volume) for volume in present(task["Volumes"])],
        ),
    }


def _port(mapping: Json) -> Json:
    return {
        "name": mapping["Name"],
        "containerPort": mapping["ContainerPort"],
        "protocol": mapping["Protocol"],
        **_unless_empty(hostPort=mapping["HostPort"]),
    }


def _volume(volume: Json) -> Json:
    return _unless_empty(
        hostPath=volume["HostPath"], mountPath=volume["ContainerPath"], readOnly=volume["Mode"] != "RW"
    )


def _limits(task: Json, state: Json) -> Json:
    resources = task["DataClass"] and task["DataClass"]["Resources"]
    if not resources:
        return {}
    if state["Resource"] and state["Resource"]["Cpus"] > 0:
        resources = state["Resource"]
    return {
        "cpu": f"{resources['Cpus']:f}",
        "memory": f"{resources['Mem']:f}",
        "storage": f"{resources['Disk']:f}",
    }
