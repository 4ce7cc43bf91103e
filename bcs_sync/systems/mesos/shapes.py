"""The scheduler's types, field by field. Spellings, odd as some are, are the scheduler's."""

from typing import Annotated, Any

from msgspec import Meta

from bcs_sync.systems.decoding import ZERO_TIME, Count, Int, Items, Number, Shape, Sparse, Time, Unsigned, kept

MAX_CONTAINERS = 1000

# Shared


class Metadata(Sparse):
    name: str = kept("")
    namespace: str = kept("")
    creationTimestamp: Time = kept(ZERO_TIME)
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    clusterName: str = ""


class _Kill(Shape):
    gracePeriod: Int = 0


class _Restart(Sparse):
    policy: str = kept("")
    interval: Int = 0
    backoff: Int = 0
    maxtimes: Int = 0
    hostRetainTime: Int = 0


class _Resources(Shape):
    Cpus: float = 0
    Mem: float = 0
    Disk: float = 0


class _NetLimit(Shape):
    egressLimit: Int = 0


class _Port(Sparse):
    name: str = kept("")
    hostPort: Int = 0
    containerPort: Int = kept(0)
    hostIP: str = ""
    protocol: str = kept("")


class _ExtendedResource(Shape):
    InnerIP: str = ""
    Name: str = ""
    Socket: str = ""
    Value: Number = Number()
    Capacity: Number = Number()


class _Named(Shape):
    name: str = ""


class _OptionalValue(Sparse):
    value: str = ""


class _TcpCheck(Shape):
    port: Int = 0
    portName: str = ""


class _HttpCheck(_TcpCheck):
    scheme: str = ""
    path: str = ""
    headers: dict[str, str] | None = None


class _HealthCheck(Sparse):
    type: str = ""
    delaySeconds: Int = 0
    gracePeriodSeconds: Int = 0
    intervalSeconds: Int = 0
    timeoutSeconds: Int = 0
    consecutiveFailures: Count = 0
    command: _OptionalValue | None = None
    http: _HttpCheck | None = None
    tcp: _TcpCheck | None = None


# An event is sent on as JSON text, so the order of these fields shows.


class _File(Shape):
    To: str | None = None
    Right: str | None = None
    User: str | None = None


class _LocalFile(_File):
    Base64: str | None = None


class _RemoteFile(_File):
    From: str | None = None
    Type: str | None = None
    RemoteUser: str | None = None
    RemotePasswd: str | None = None


class _Signal(Shape):
    Signal: Count | None = None
    ProcessName: str | None = None


class _Variable(Shape):
    Name: str | None = None
    Value: str | None = None


class _SecretVariable(_Variable):
    Type: Int | None = None


class _RemoteVariable(Shape):
    Name: str | None = None
    From: str | None = None
    Type: str | None = None
    RemoteUser: str | None = None
    RemotePasswd: str | None = None


class _StatusQuery(Shape):
    Reason: str | None = None


class _TaskResources(Shape):
    TaskId: str | None = None
    ReqCpu: Number | None = None
    ReqMem: Number | None = None
    Cpu: Number | None = None
    Mem: Number | None = None


class _ResourceUpdate(Shape):
    Resources: Items[_TaskResources | None] | None = None


class _TaskImage(Shape):
    TaskId: str | None = None
    Image: str | None = None


class _Commit(Shape):
    Tasks: Items[_TaskImage | None] | None = None


class _Command(Shape):
    ID: str = ""
    TaskId: str = ""
    ContainerId: str = ""


class _CommandRequest(_Command):
    Env: Items[str] | None = None
    Cmd: Items[str] | None = None
    User: str = ""
    WorkingDir: str = ""
    Privileged: bool = False


class _CommandOutput(Shape):
    exitCode: Int = 0
    stdout: str = ""
    stderr: str = ""


class _CommandResponse(_Command):
    Status: str = ""
    Message: str = ""
    CommInspect: _CommandOutput | None = None


class _Event(Sparse):
    Id: Int = kept(0)
    Type: Int | None = kept(None)
    TaskGroupId: str = kept("")
    TaskID: _OptionalValue | None = kept(None)
    Local: _LocalFile | None = None
    Sig: _Signal | None = None
    Env: _Variable | None = None
    EnvRemote: _RemoteVariable | None = None
    Remote: _RemoteFile | None = None
    Secret: _SecretVariable | None = None
    TaskStatusQuery: _StatusQuery | None = None
    UpdateTaskResources: _ResourceUpdate | None = None
    CommitTask: _Commit | None = None
    ReloadTask: Shape | None = None
    RestartTask: Shape | None = None
    RequestCommandTask: _CommandRequest | None = None
    ResponseCommandTask: _CommandResponse | None = None
    TaskStatus: bytes = b""
    Status: str = kept("")
    Message: str = kept("")
    CompleteTime: Int = kept(0)
    CreateTime: Int = kept(0)


# Applications and taskgroups


class _ExecutorPort(_Named):
    containerPort: str = ""
    hostPort: str = ""
    protocol: str = ""
    hostIP: str = ""


class ExecutorState(Shape):
    """What a task's StatusData holds, as JSON text."""

    ID: str = ""
    Name: str = ""
    Status: str = ""
    Hostname: str = ""
    NetworkMode: str = ""
    IPAddress: str = ""
    NodeAddress: str = ""
    Message: str = ""
    Pid: Int = 0
    ConsecutiveFailureTimes: Int = 0
    ExitCode: Int = 0
    StartAt: Time = ZERO_TIME
    FinishAt: Time = ZERO_TIME
    Healthy: bool = False
    IsChecked: bool = False
    OOMKilled: bool = False
    Ports: Items[_ExecutorPort] | None = None
    Resource: _Resources | None = None
    BcsMessage: _Event | None = None


class PortMapping(Shape):
    ContainerPort: Int = 0
    HostPort: Int = 0
    Name: str = ""
    Protocol: str = ""


class _TaskParameter(Shape):
    Key: str = ""
    Value: str = ""


class TaskVolume(Shape):
    ContainerPath: str = ""
    HostPath: str = ""
    Mode: str = ""


class _DataClass(Shape):
    Resources: _Resources | None = None
    LimitResources: _Resources | None = None
    ExtendedResources: Items[_ExtendedResource | None] | None = None
    Msgs: Items[_Event | None] | None = None
    NetLimit: _NetLimit | None = None
    ProcInfo: dict[str, Any] | None = None


class _CheckResult(Sparse):
    type: str = kept("")
    result: bool = kept(False)
    message: str = ""


class _Scheduled(Shape):
    Kind: str = ""
    ID: str = ""
    Name: str = ""
    RunAs: str = ""
    Status: str = ""
    LastStatus: str = ""
    Message: str = ""
    UpdateTime: Int = 0
    LastUpdateTime: Int = 0


class Task(_Scheduled):
    Hostame: str = ""
    Command: str = ""
    Arguments: Items[str] | None = None
    Image: str = ""
    ImagePullUser: str = ""
    ImagePullPasswd: str = ""
    Network: str = ""
    NetworkType: str = ""
    PortMappings: Items[PortMapping | None] | None = None
    Privileged: bool = False
    Parameters: Items[_TaskParameter | None] | None = None
    ForcePullImage: bool = False
    Volumes: Items[TaskVolume | None] | None = None
    Env: dict[str, str] | None = None
    Labels: dict[str, str] | None = None
    DataClass: _DataClass | None = None
    Cpuset: bool = False
    HealthChecks: Items[_HealthCheck | None] | None = None
    HealthCheckStatus: Items[_CheckResult | None] | None = None
    Healthy: bool = False
    IsChecked: bool = False
    ConsecutiveFailureTimes: Count = 0
    LocalMaxConsecutiveFailures: Count = 0
    OfferId: str = ""
    AgentId: str = ""
    AgentHostname: str = ""
    AgentIPAddress: str = ""
    StatusData: str = ""
    AppId: str = ""
    KillPolicy: _Kill | None = None
    Uris: Items[str] | None = None
    NetLimit: _NetLimit | None = None


class _Attribute(_Named):
    type: Any = None
    scalar: dict[str, Any] | None = None
    ranges: dict[str, Any] | None = None
    set: dict[str, Any] | None = None
    text: dict[str, Any] | None = None


class TaskGroup(_Scheduled):
    AppID: str = ""
    ObjectMeta: Metadata = Metadata()
    AgentID: str = ""
    ExecutorID: str = ""
    InstanceID: Unsigned = Unsigned()
    Taskgroup: Annotated[list[Task | None], Meta(max_length=MAX_CONTAINERS)] | None = None
    KillPolicy: _Kill | None = None
    RestartPolicy: _Restart | None = None
    VersionName: str = ""
    Attributes: Items[_Attribute] | None = None
    StartTime: Int = 0
    ReschededTimes: Int = 0
    LastReschedTime: Int = 0
    HostName: str = ""
    LaunchResource: _Resources | None = None
    CurrResource: _Resources | None = None
    BcsEventMsg: _Event | None = None
    # Earlier schedulers write these. They are named only because an unknown field makes decoding slow.
    BcsAppID: Any = None
    BcsSetID: Any = None
    BcsModuleID: Any = None
    BcsMessages: Any = None


class Application(_Scheduled):
    ObjectMeta: Metadata = Metadata()
    DefineInstances: Unsigned = Unsigned()
    Instances: Unsigned = Unsigned()
    RunningInstances: Unsigned = Unsigned()
    ClusterId: str = ""
    SubStatus: str = ""
    Created: Int = 0
    Mode: str = ""
    Pods: Items[_Named | None] | None = None


# Deployments


class _FieldRef(Shape):
    resource: str = ""


class _ValueSource(Sparse):
    resourceFieldRef: _FieldRef | None = None


class _EnvVar(_OptionalValue):
    name: str = kept("")
    valueFrom: _ValueSource | None = None


class _Amounts(Sparse):
    cpu: str = ""
    memory: str = ""
    storage: str = ""


class _Requirements(Sparse):
    limits: _Amounts = kept(_Amounts())
    requests: _Amounts = kept(_Amounts())
    extendedResources: Items[_ExtendedResource | None] = []


class _SecretItem(Sparse):
    type: str = ""
    dataKey: str = ""
    keyOrPath: str = ""
    subPath: str = ""
    user: str = ""
    readOnly: bool = False


class _ConfigMapItem(_SecretItem):
    type: str = kept("")
    dataKey: str = kept("")
    dataKeyAlias: str = kept("")


class _ConfigMapUse(Sparse):
    name: str = kept("")
    items: Items[_ConfigMapItem] = []


class _SecretUse(Sparse):
    secretName: str = ""
    items: Items[_SecretItem] = []


class _Runnable(Sparse):
    env: Items[_EnvVar] = []
    ports: Items[_Port] = []
    healthChecks: Items[_HealthCheck | None] = []
    resources: _Requirements = kept(_Requirements())
    configmaps: Items[_ConfigMapUse] = []
    secrets: Items[_SecretUse] = []


class _Parameter(Shape):
    key: str = ""
    value: str = ""


class _Mount(Sparse):
    hostPath: str = ""
    mountPath: str = ""
    subPath: str = ""
    readOnly: bool = False


class _Volume(_Named):
    volume: _Mount = _Mount()


class _Container(_Runnable):
    name: str = ""
    hostname: str = ""
    command: str = ""
    type: str = ""
    workingDir: str = ""
    image: str = kept("")
    imagePullUser: str = kept("")
    imagePullPasswd: str = kept("")
    imagePullPolicy: str = kept("")
    args: Items[str] = []
    parameters: Items[_Parameter | None] = []
    privileged: bool = kept(False)
    volumes: Items[_Volume] = []


class _Uri(Shape):
    Value: str = ""
    User: str = ""
    Pwd: str = ""
    OutputDir: str = ""


class _Process(_Runnable):
    procName: str = kept("")
    workPath: str = kept("")
    pidFile: str = kept("")
    logPath: str = kept("")
    cfgPath: str = kept("")
    user: str = kept("")
    procGroup: str = kept("")
    startCmd: str = kept("")
    checkCmd: str = kept("")
    stopCmd: str = kept("")
    restartCmd: str = kept("")
    reloadCmd: str = kept("")
    killCmd: str = kept("")
    uris: Items[_Uri | None] | None = kept(None)
    startGracePeriod: Int = kept(0)


class _PodSpec(Sparse):
    nodeSelector: dict[str, str] = {}
    containers: Items[_Container] = []
    processes: Items[_Process] = []
    networkMode: str = ""
    networktype: str = ""
    netLimit: _NetLimit | None = None


class _Template(Shape):
    metadata: Metadata = Metadata()
    spec: _PodSpec = _PodSpec()


class _Scalar(Shape):
    value: Number = Number()


class _Range(Shape):
    begin: Unsigned = Unsigned()
    end: Unsigned = Unsigned()


class _Text(Shape):
    value: str = ""


class _Set(Shape):
    item: Items[str] | None = None


class _Rule(_Named):
    operate: str = ""
    type: Int = 0
    scalar: _Scalar | None = None
    ranges: Items[_Range | None] | None = None
    text: _Text | None = None
    set: _Set | None = None


class _Alternatives(Shape):
    unionData: Items[_Rule | None] | None = None


class _Constraint(Sparse):
    intersectionItem: Items[_Alternatives | None] = []
    nodeSelector: dict[str, str] = {}


class _RollingUpdate(Shape):
    maxUnavilable: Int = 0
    maxSurge: Int = 0
    upgradeDuration: Count = 0
    rollingManually: bool = False
    rollingOrder: str = ""


class _Strategy(Shape):
    type: str = ""
    rollingupdate: _RollingUpdate | None = None


class _DeploymentSpec(Sparse):
    instance: Int = kept(0)
    selector: dict[str, str] = {}
    template: _Template | None = kept(None)
    strategy: _Strategy = kept(_Strategy())
    pauseDeployment: bool = kept(False)


class _UpdatePolicy(Sparse):
    updateDelay: Int = 0
    maxRetries: Int = 0
    maxFailovers: Int = 0
    action: str = ""


class _Header(Sparse):
    apiVersion: str = kept("")
    kind: str = kept("")
    metadata: Metadata = kept(Metadata())


class _Definition(_Header):
    spec: _DeploymentSpec = kept(_DeploymentSpec())
    updatePolicy: _UpdatePolicy = kept(_UpdatePolicy())
    restartPolicy: _Restart = kept(_Restart())
    killPolicy: _Kill = kept(_Kill())
    constraint: _Constraint | None = None


class _ApplicationRef(_Named):
    curr_target_instances: Int = 0
    CurrentRollingInstances: Int = 0


class Deployment(Sparse):
    metadata: Metadata = kept(Metadata())
    selector: dict[str, str] = {}
    strategy: _Strategy = kept(_Strategy())
    status: str = kept("")
    curr_rolling_operation: str = kept("")
    message: str = kept("")
    application: _ApplicationRef | None = kept(None)
    application_ext: _ApplicationRef | None = kept(None)
    last_rolling_time: Int = kept(0)
    check_time: Int = kept(0)
    is_in_rolling: bool = kept(False)
    raw_json: _Definition | None = None
    raw_json_backup: _Definition | None = None


# Services, endpoints, configmaps and secrets


class _ServicePort(Sparse):
    name: str = kept("")
    path: str = kept("")
    protocol: str = kept("")
    domainName: str = ""
    servicePort: Int = kept(0)
    targetPort: Int = 0
    nodePort: Int = 0


class _ServiceSpec(Sparse):
    selector: dict[str, str] | None = kept(None)
    type: str = ""
    clusterIP: Items[str] = []
    ports: Items[_ServicePort] | None = kept(None)


class _Service(_Header):
    spec: _ServiceSpec = kept(_ServiceSpec())


class _TargetRef(Shape):
    kind: str = ""
    id: str = ""
    name: str = ""
    namespace: str = ""
    image: str = ""


class _EndpointEntry(Sparse):
    networkMode: str = kept("")
    nodeIP: str = kept("")
    containerIP: str = kept("")
    targetRef: _TargetRef = kept(_TargetRef())
    ports: Items[_Port] = []


class _Endpoint(_Header):
    eps: Items[_EndpointEntry] | None = kept(None)


class _ConfigMapEntry(Sparse):
    type: str = kept("")
    content: str = kept("")
    RemoteUser: str = kept("")
    remotePasswd: str = ""


class _ConfigMap(_Header):
    datas: dict[str, _ConfigMapEntry] | None = kept(None)


class _SecretEntry(Shape):
    content: str = ""


class _Secret(_Header):
    type: str = ""
    datas: dict[str, _SecretEntry] | None = kept(None)


SHAPES: dict[str, type[Shape]] = {
    "application": Application,
    "taskgroup": TaskGroup,
    "deployment": Deployment,
    "service": _Service,
    "endpoint": _Endpoint,
    "configmap": _ConfigMap,
    "secret": _Secret,
}
