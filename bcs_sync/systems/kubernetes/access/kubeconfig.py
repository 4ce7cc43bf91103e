"""One context of a kubeconfig. Like kubectl, this passes over unknown keys and over the other contexts' entries.

No error quotes the file, which holds secrets.
"""

import base64
import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from bcs_sync.api.table import cause_of
from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.limits import MAX_DEPTH, TOO_DEEP, PastLimit, check_depth
from bcs_sync.model.words import suggestion

_MAX_BYTES, _MAX_YAML_NODES = 16 << 20, 200_000


class Unusable(Exception):
    """Its text follows "<the file> cannot be used:"."""


def _from_base64(text: Any) -> bytes:
    if isinstance(text, bytes):  # YAML's own !!binary
        return text
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except (AttributeError, ValueError):
        raise ValueError("expected base64 text") from None


_Data = Annotated[bytes, BeforeValidator(_from_base64)]


class KubeconfigEntry(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class _Extension(KubeconfigEntry):
    name: str = ""
    extension: Any = None


class ServerEntry(KubeconfigEntry):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: _Data = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[_Extension] = []


class _Variable(KubeconfigEntry):
    name: str
    value: str = ""


class Plugin(KubeconfigEntry):
    api_version: str = Field(alias="apiVersion")
    command: str
    args: list[str] = []
    env: list[_Variable] = []
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: str = Field("", alias="interactiveMode")


class Oidc(KubeconfigEntry):
    id_token: str = ""
    refresh_token: str = ""
    idp_issuer_url: str = ""
    client_id: str = ""
    client_secret: str = ""
    idp_certificate_authority: str = ""
    idp_certificate_authority_data: _Data = b""


class _Provider(KubeconfigEntry):
    name: str
    config: Oidc = Oidc()


class User(KubeconfigEntry):
    token: str = ""
    token_file: str = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: _Data = b""
    client_key: str = ""
    client_key_data: _Data = b""
    exec: Plugin | None = None
    auth_provider: _Provider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Names(KubeconfigEntry):
    cluster: str = ""
    user: str = ""
    namespace: Any = None  # only a hint, so an odd one does no harm


class _Named(KubeconfigEntry):
    name: str = ""
    cluster: Any = None
    context: Any = None
    user: Any = None


class _Kubeconfig(KubeconfigEntry):
    current_context: str = ""
    clusters: list[_Named] = []
    contexts: list[_Named] = []
    users: list[_Named] = []


class KubeContext(NamedTuple):
    name: str
    cluster: ServerEntry
    user: User


_Entry = TypeVar("_Entry", bound=KubeconfigEntry)


def read_context(path: Path, name: str | None) -> KubeContext:
    """Without a name, the file's current context."""
    file = _parsed(read_file(path))
    if not (name := name or file.current_context):
        raise Unusable(Finding("no-current-context"))
    names = _chosen(_Names, file.contexts, "context", name)
    user = _chosen(User, file.users, "user", names.user) if names.user else User.model_validate({})
    return KubeContext(name, _chosen(ServerEntry, file.clusters, "cluster", names.cluster), user)


def context_names(path: Path) -> list[str]:
    """The current one first."""
    file = _parsed(read_file(path))
    names = dict.fromkeys(each.name for each in file.contexts if each.name)
    return sorted(names, key=lambda name: name != file.current_context)


def namespace_of(path: Path, context: str) -> str:
    """Where kubectl works in that context. Empty if the file does not say."""
    return str(_chosen(_Names, _parsed(read_file(path)).contexts, "context", context).namespace or "")


def read_file(path: Path, key: str = "") -> bytes:
    """`key` is the one that names the file."""
    try:
        with path.open("rb") as file:
            if len(content := file.read(_MAX_BYTES + 1)) <= _MAX_BYTES:
                return content
        cause: Text = Finding("file-too-large", size=_MAX_BYTES >> 20)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    # What stands for a path may be a key that was pasted in the wrong place.
    shown = path if len(str(path)) < 200 and str(path).isprintable() else "the file"
    raise Unusable(Finding("file-unread", key=key, path=str(shown), error=cause) if key else cause)


def validated(model: type[_Entry], value: Any, place: str) -> _Entry:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        at = ": ".join(filter(None, (place, ".".join(map(str, first["loc"])))))
        raise Unusable(Finding("settings-error", place=at, error=cause_of(first)) if at else cause_of(first)) from None


@lru_cache(maxsize=4)
def _parsed(content: bytes) -> _Kubeconfig:
    """Hundreds of clusters may share one file, and YAML is slow."""
    return validated(_Kubeconfig, _document(content), "")


def _document(content: bytes) -> dict[str, Any]:
    document = None
    with suppress(ValueError, RecursionError):
        document = json.loads(content)  # PyYAML refuses JSON that is indented with tabs
    try:
        if not isinstance(document, dict):
            _check_yaml(content)
            document = next(yaml.safe_load_all(content), None)
        check_depth(document)
    except PastLimit as error:
        raise Unusable(str(error)) from None
    except yaml.MarkedYAMLError as error:
        raise Unusable(Finding("invalid-yaml", line=error.problem_mark.line + 1 if error.problem_mark else 1)) from None
    except yaml.YAMLError:
        raise Unusable(Finding("not-utf-8")) from None
    except RecursionError:
        raise Unusable(TOO_DEEP) from None
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise Unusable(Finding("not-a-kubeconfig"))
    return document


def _check_yaml(content: bytes) -> None:
    """Before it is loaded, since a few lines of aliases can stand for billions of values."""
    count, sizes = 0, dict[str | None, int]()
    open_nodes: list[tuple[str | None, int]] = []  # each one's anchor, and the count before it
    with suppress(yaml.YAMLError):  # loading names the fault
        for event in yaml.parse(content, yaml.CSafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append((event.anchor, count))
                sizes[event.anchor] = _MAX_YAML_NODES  # an alias within it would have no end
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before = open_nodes.pop()
                sizes[anchor] = count - before
            elif isinstance(event, yaml.DocumentEndEvent):
                return
            count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if len(open_nodes) > MAX_DEPTH:
                raise PastLimit(TOO_DEEP)
            if count > _MAX_YAML_NODES:
                raise PastLimit(Finding("too-many-keys", limit=_MAX_YAML_NODES))


def _chosen(model: type[_Entry], entries: list[_Named], what: str, name: str) -> _Entry:
    found = [getattr(each, what) or {} for each in entries if each.name == name]
    if not found:
        hint = Finding("and-hint", hint=suggestion(name, [each.name for each in entries], at_most=5)) if entries else ""
        raise Unusable(Finding("kubeconfig-lacks", what=what, name=repr(name[:100]), hint=hint))
    if len(found) > 1:
        raise Unusable(Finding("kubeconfig-ambiguous", what=what, name=repr(name)))
    return validated(model, found[0], f"{what} {name!r}")
