"""The scheduler's types, field by field. Spellings, odd as some are, are the scheduler's."""

from bcs_sync.systems.gojson import (
    ANY_OBJECT,
    BOOL,
    BYTES,
    INT,
    NUM,
    TEXT,
    TIME,
    UINT,
    Shape,
    list_of,
    map_of,
    nullable,
    optional,
    struct,
)

MAX_CONTAINERS = 1000


def _fields(names: str, shape: Shape = TEXT) -> dict[str, Shape]:
    """Several fields of one shape, which is text unless given."""
    return dict.fromkeys(names.split(), shape)


def _optional_texts(names: str) -> dict[str, Shape]:
    return _fields(names, optional(TEXT))


def _optional_object(**fields: Shape) -> Shape:
    return optional(nullable(struct(**fields)))


_TEXT_MAP = map_of(TEXT)
_TEXT_LIST = list_of(TEXT)

# Shared

_META = struct(
    **_fields("name namespace"),
    creationTimestamp=TIME,
    labels=optional(_TEXT_MAP),
    annotations=optional(_TEXT_MAP),
    clusterName=optional(TEXT),
)
_KILL = struct(gracePeriod=INT)
_RESTART = struct(policy=TEXT, **_fields("interval backoff maxtimes hostRetainTime", optional(INT)))
_RESOURCES = nullable(struct(Cpus=NUM, Mem=NUM, Disk=NUM))
_NET_LIMIT = nullable(struct(egressLimit=INT))
_PORTS = list_of(struct(name=TEXT, hostPort=optional(INT), containerPort=INT, hostIP=optional(TEXT), protocol=TEXT))
_EXTENDED = list_of(nullable(struct(**_fields("InnerIP Name Socket"), Value=NUM, Capacity=NUM)))
_AMOUNTS = struct(**_optional_texts("cpu memory storage"))
_CHECKS = list_of(
    nullable(
        struct(
            type=optional(TEXT),
            **_fields("delaySeconds gracePeriodSeconds intervalSeconds timeoutSeconds", optional(INT)),
            consecutiveFailures=optional(UINT),
            command=_optional_object(value=optional(TEXT)),
            http=_optional_object(port=INT, **_fields("portName scheme path"), headers=_TEXT_MAP),
            tcp=_optional_object(port=INT, portName=TEXT),
        )
    )
)

# Applications and taskgroups

_MAYBE_TEXT, _MAYBE_NUM = nullable(TEXT), nullable(NUM)

# Sent on as JSON text, so the order of these fields shows.
_EVENT = nullable(
    struct(
        Id=INT,
        Type=nullable(INT),
        TaskGroupId=TEXT,
        TaskID=nullable(struct(value=optional(TEXT))),
        Local=_optional_object(**_fields("To Right User Base64", _MAYBE_TEXT)),
        Sig=_optional_object(Signal=nullable(UINT), ProcessName=_MAYBE_TEXT),
        Env=_optional_object(**_fields("Name Value", _MAYBE_TEXT)),
        EnvRemote=_optional_object(**_fields("Name From Type RemoteUser RemotePasswd", _MAYBE_TEXT)),
        Remote=_optional_object(**_fields("To Right User From Type RemoteUser RemotePasswd", _MAYBE_TEXT)),
        Secret=_optional_object(**_fields("Name Value", _MAYBE_TEXT), Type=nullable(INT)),
        TaskStatusQuery=_optional_object(Reason=_MAYBE_TEXT),
        UpdateTaskResources=_optional_object(
            Resources=list_of(nullable(struct(TaskId=_MAYBE_TEXT, **_fields("ReqCpu ReqMem Cpu Mem", _MAYBE_NUM))))
        ),
        CommitTask=_optional_object(Tasks=list_of(nullable(struct(**_fields("TaskId Image", _MAYBE_TEXT))))),
        ReloadTask=_optional_object(),
        RestartTask=_optional_object(),
        RequestCommandTask=_optional_object(
            **_fields("ID TaskId ContainerId"),
            Env=_TEXT_LIST,
            Cmd=_TEXT_LIST,
            **_fields("User WorkingDir"),
            Privileged=BOOL,
        ),
        ResponseCommandTask=_optional_object(
            **_fields("ID TaskId ContainerId Status Message"),
            CommInspect=nullable(struct(exitCode=INT, **_fields("stdout stderr"))),
        ),
        TaskStatus=optional(BYTES),
        **_fields("Status Message"),
        CompleteTime=INT,
        CreateTime=INT,
    )
)

STATUS_DATA = struct(
    **_fields("ID Name Status Hostname NetworkMode IPAddress NodeAddress Message"),
    **_fields("Pid ConsecutiveFailureTimes ExitCode", INT),
    **_fields("StartAt FinishAt", TIME),
    **_fields("Healthy IsChecked OOMKilled", BOOL),
    Ports=list_of(struct(**_fields("name containerPort hostPort protocol hostIP"))),
    Resource=_RESOURCES,
    BcsMessage=_EVENT,
)

_TASK = struct(
    **_fields("Kind ID Name Hostame Command Image ImagePullUser ImagePullPasswd Network NetworkType"),
    **_fields("OfferId AgentId AgentHostname AgentIPAddress Status LastStatus StatusData AppId RunAs Message"),
    **_fields("Privileged ForcePullImage Cpuset Healthy IsChecked", BOOL),
    **_fields("ConsecutiveFailureTimes LocalMaxConsecutiveFailures", UINT),
    **_fields("UpdateTime LastUpdateTime", INT),
    **_fields("Arguments Uris", _TEXT_LIST),
    **_fields("Env Labels", _TEXT_MAP),
    PortMappings=list_of(nullable(struct(ContainerPort=INT, HostPort=INT, **_fields("Name Protocol")))),
    Parameters=list_of(nullable(struct(**_fields("Key Value")))),
    Volumes=list_of(nullable(struct(**_fields("ContainerPath HostPath Mode")))),
    DataClass=nullable(
        struct(
            Resources=_RESOURCES,
            LimitResources=_RESOURCES,
            ExtendedResources=_EXTENDED,
            Msgs=list_of(_EVENT),
            NetLimit=_NET_LIMIT,
            ProcInfo=ANY_OBJECT,
        )
    ),
    HealthChecks=_CHECKS,
    HealthCheckStatus=list_of(nullable(struct(type=TEXT, result=BOOL, message=optional(TEXT)))),
    KillPolicy=nullable(_KILL),
    NetLimit=_NET_LIMIT,
)

_TASKGROUP = struct(
    **_fields("Kind ID Name AppID RunAs AgentID ExecutorID Status LastStatus VersionName HostName Message"),
    **_fields("LastUpdateTime StartTime UpdateTime ReschededTimes LastReschedTime", INT),
    ObjectMeta=_META,
    InstanceID=UINT,
    Taskgroup=list_of(nullable(_TASK), at_most=MAX_CONTAINERS),
    KillPolicy=nullable(_KILL),
    RestartPolicy=nullable(_RESTART),
    Attributes=list_of(struct(name=TEXT, **_fields("scalar ranges set text", ANY_OBJECT))),
    LaunchResource=_RESOURCES,
    CurrResource=_RESOURCES,
    BcsEventMsg=_EVENT,
)

_APPLICATION = struct(
    **_fields("Kind ID Name RunAs ClusterId Status SubStatus LastStatus Mode Message"),
    **_fields("DefineInstances Instances RunningInstances", UINT),
    **_fields("Created UpdateTime LastUpdateTime", INT),
    ObjectMeta=_META,
    Pods=list_of(nullable(struct(name=TEXT))),
)

# Deployments

_FILE_USE = {**_optional_texts("keyOrPath subPath user"), "readOnly": optional(BOOL)}

# The fields that a container and a process have in common.
_RUNNABLE = {
    "env": optional(
        list_of(
            struct(
                name=TEXT,
                value=optional(TEXT),
                valueFrom=_optional_object(resourceFieldRef=_optional_object(resource=TEXT)),
            )
        )
    ),
    "ports": optional(_PORTS),
    "healthChecks": optional(_CHECKS),
    "resources": struct(limits=_AMOUNTS, requests=_AMOUNTS, extendedResources=optional(_EXTENDED)),
    "configmaps": optional(
        list_of(struct(name=TEXT, items=optional(list_of(struct(**_fields("type dataKey dataKeyAlias"), **_FILE_USE)))))
    ),
    "secrets": optional(
        list_of(
            struct(
                secretName=optional(TEXT),
                items=optional(list_of(struct(**_optional_texts("type dataKey"), **_FILE_USE))),
            )
        )
    ),
}
_CONTAINER = struct(
    **_RUNNABLE,
    **_optional_texts("name hostname command type workingDir"),
    **_fields("image imagePullUser imagePullPasswd imagePullPolicy"),
    args=optional(_TEXT_LIST),
    parameters=optional(list_of(nullable(struct(**_fields("key value"))))),
    privileged=BOOL,
    volumes=optional(
        list_of(
            struct(
                name=TEXT,
                volume=struct(**_optional_texts("hostPath mountPath subPath"), readOnly=optional(BOOL)),
            )
        )
    ),
)
_PROCESS = struct(
    **_RUNNABLE,
    **_fields("procName workPath pidFile logPath cfgPath user procGroup"),
    **_fields("startCmd checkCmd stopCmd restartCmd reloadCmd killCmd"),
    uris=list_of(nullable(struct(**_fields("Value User Pwd OutputDir")))),
    startGracePeriod=INT,
)
_POD = struct(
    nodeSelector=optional(_TEXT_MAP),
    containers=optional(list_of(_CONTAINER)),
    processes=optional(list_of(_PROCESS)),
    **_optional_texts("networkMode networktype"),
    netLimit=optional(_NET_LIMIT),
)
_RULE = struct(
    **_fields("name operate"),
    type=INT,
    scalar=nullable(struct(value=NUM)),
    ranges=list_of(nullable(struct(begin=UINT, end=UINT))),
    text=nullable(struct(value=TEXT)),
    set=nullable(struct(item=_TEXT_LIST)),
)
_STRATEGY = struct(
    type=TEXT,
    rollingupdate=nullable(
        struct(maxUnavilable=INT, maxSurge=INT, upgradeDuration=UINT, rollingManually=BOOL, rollingOrder=TEXT)
    ),
)
_HEADER = {"apiVersion": TEXT, "kind": TEXT, "metadata": _META}
_DEFINITION = _optional_object(
    **_HEADER,
    spec=struct(
        instance=INT,
        selector=optional(_TEXT_MAP),
        template=nullable(struct(metadata=_META, spec=_POD)),
        strategy=_STRATEGY,
        pauseDeployment=BOOL,
    ),
    updatePolicy=struct(**_fields("updateDelay maxRetries maxFailovers", optional(INT)), action=optional(TEXT)),
    restartPolicy=_RESTART,
    killPolicy=_KILL,
    constraint=_optional_object(
        intersectionItem=optional(list_of(nullable(struct(unionData=list_of(nullable(_RULE)))))),
        nodeSelector=optional(_TEXT_MAP),
    ),
)
_APPLICATION_REF = nullable(struct(name=TEXT, curr_target_instances=INT, CurrentRollingInstances=INT))
_DEPLOYMENT = struct(
    metadata=_META,
    selector=optional(_TEXT_MAP),
    strategy=_STRATEGY,
    **_fields("status curr_rolling_operation message"),
    **_fields("application application_ext", _APPLICATION_REF),
    **_fields("last_rolling_time check_time", INT),
    is_in_rolling=BOOL,
    **_fields("raw_json raw_json_backup", _DEFINITION),
)

# Services, endpoints, configmaps and secrets

_SERVICE_PORT = struct(
    **_fields("name path protocol"),
    domainName=optional(TEXT),
    servicePort=INT,
    **_fields("targetPort nodePort", optional(INT)),
)
_SERVICE = struct(
    **_HEADER,
    spec=struct(selector=_TEXT_MAP, type=optional(TEXT), clusterIP=optional(_TEXT_LIST), ports=list_of(_SERVICE_PORT)),
)
_ENDPOINT = struct(
    **_HEADER,
    eps=list_of(
        struct(
            **_fields("networkMode nodeIP containerIP"),
            targetRef=struct(**_fields("kind id name namespace image")),
            ports=optional(_PORTS),
        )
    ),
)
_CONFIGMAP = struct(**_HEADER, datas=map_of(struct(**_fields("type content RemoteUser"), remotePasswd=optional(TEXT))))
_SECRET = struct(**_HEADER, type=optional(TEXT), datas=map_of(struct(content=TEXT)))

SHAPES = {
    "application": _APPLICATION,
    "taskgroup": _TASKGROUP,
    "deployment": _DEPLOYMENT,
    "service": _SERVICE,
    "endpoint": _ENDPOINT,
    "configmap": _CONFIGMAP,
    "secret": _SECRET,
}
