"""etcd's JSON gateway: ranges and transactions."""

import threading
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from pydantic import SecretStr

from bcs_sync.api.errors import NoAnswer, TargetError
from bcs_sync.api.tls import Tls
from bcs_sync.model.batches import batched
from bcs_sync.model.findings import Finding, text_of
from bcs_sync.net.http import Malformed, Servers
from bcs_sync.systems.dns.settings import Dns

_PAGE = 5000
_OPERATIONS_PER_TRANSACTION = 128
# etcd's own words, since several of these share one status.
_NO_LOGIN = "user name is empty"
_TOKEN_FAULTS = (_NO_LOGIN, "invalid auth token", "revision of auth store is old")
_LOGINS_ARE_OFF = "authentication is not enabled"
_NEXT_STEPS = {
    _NO_LOGIN: Finding("etcd-give-login"),
    "permission denied": Finding("etcd-grant"),
    "database space exceeded": Finding("etcd-compact"),
    "too many operations": Finding("etcd-max-operations", operations=_OPERATIONS_PER_TRANSACTION),
}


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()


def _pairs(answer: dict[str, Any]) -> list[tuple[str, bytes]]:
    try:
        pairs = [(b64decode(each["key"]), b64decode(each.get("value", ""))) for each in answer.get("kvs", ())]
    except (KeyError, TypeError, ValueError):
        raise Malformed(Finding("expected-range")) from None
    return [(key.decode(errors="replace"), value) for key, value in pairs]


def _checked(answer: dict[str, Any]) -> dict[str, Any]:
    # An empty range has no other field, so nothing else tells etcd from any server that says {}.
    if not isinstance(answer.get("header"), dict):
        raise Malformed(Finding("expected-etcd"))
    return answer


def _token_in(answer: dict[str, Any]) -> str:
    if not (isinstance(token := answer.get("token"), str) and token.isprintable()):
        raise Malformed("a token")
    return token


class _Session:
    """Safe to share between threads. Logs in when etcd first asks for it, and again when its token has ended."""

    def __init__(
        self, urls: tuple[str, ...], timeout: float, tls: Tls | None, user: str | None, password: SecretStr | None
    ) -> None:
        self._urls, self._timeout, self._tls = urls, timeout, tls
        self._login = {"name": user, "password": password.get_secret_value()} if password else None
        self._lock = threading.Lock()
        self._servers = self._with_token("")

    def call(self, path: str, body: Mapping[str, Any], *, is_read: bool) -> dict[str, Any]:
        servers = self._servers
        try:
            return servers.call("POST", path, body, unwrap=_checked, is_read=is_read)
        except TargetError as error:
            may_land = isinstance(error, NoAnswer) and not is_read
            if may_land or not self._login or not any(words in str(error) for words in _TOKEN_FAULTS):
                raise
        with self._lock:
            if self._servers is servers:
                self._servers = self._with_token(self._new_token())
        return self._servers.call("POST", path, body, unwrap=_checked, is_read=is_read)

    def _new_token(self) -> str:
        try:
            return self._with_token("").call(
                "POST", "/v3/auth/authenticate", self._login, unwrap=_token_in, is_read=True
            )
        except TargetError as error:
            if _LOGINS_ARE_OFF in str(error):
                return ""
            raise TargetError(text_of(error)) from None  # whatever became of the login, no write was made

    def _with_token(self, token: str) -> Servers:
        headers = {"Authorization": token} if token else {}
        # A full database answers HTTP 429.
        return Servers(
            lambda: self._urls, timeout=self._timeout, tls=self._tls, headers=headers, secret=token, quotes_pauses=True
        )


# A login costs etcd a tenth of a second, so all clusters share one.
_shared_session = cache(_Session)


class EtcdClient:
    def __init__(self, settings: Dns) -> None:
        self._session = _shared_session(
            tuple(settings.etcd), settings.timeout, settings.tls, settings.user, settings.password
        )

    def below(self, folder: str, *, limit: int = _PAGE) -> Iterator[tuple[str, bytes]]:
        """The keys that start with the folder and a slash, in order."""
        query = {"key": _encoded(f"{folder}/"), "range_end": _encoded(f"{folder}0"), "limit": limit}
        while True:
            answer = self._call("range", query, is_read=True)
            yield from _pairs(answer)
            if not answer.get("more"):
                return
            query["key"] = b64encode(b64decode(answer["kvs"][-1]["key"]) + b"\0").decode()

    def at_and_below(self, folder: str) -> dict[str, bytes]:
        ranges = [{"key": _encoded(folder)}, {"key": _encoded(f"{folder}/"), "range_end": _encoded(f"{folder}0")}]
        match self._call("txn", {"success": [{"request_range": each} for each in ranges]}, is_read=True):
            case {"responses": [{"response_range": dict(at)}, {"response_range": dict(below)}]}:
                return dict(_pairs(at) + _pairs(below))
        raise Malformed(Finding("expected-two-ranges"))

    def change(self, puts: Mapping[str, bytes], deletions: Iterable[str]) -> None:
        """In one transaction if it fits. Otherwise the new keys come first, so that a name is never empty."""
        operations = [
            {"request_put": {"key": _encoded(key), "value": b64encode(value).decode()}} for key, value in puts.items()
        ]
        operations += [{"request_delete_range": {"key": _encoded(key)}} for key in deletions]
        for chunk in batched(operations, _OPERATIONS_PER_TRANSACTION):
            self._call("txn", {"success": chunk}, is_read=False)

    def try_write(self, folder: str) -> None:
        """etcd checks our rights and its space for both branches of a transaction, and this one is never taken."""
        self._call("txn", {"failure": [{"request_put": {"key": _encoded(f"{folder}/check")}}]}, is_read=True)

    def _call(self, verb: str, body: Mapping[str, Any], *, is_read: bool) -> dict[str, Any]:
        try:
            return self._session.call(f"/v3/kv/{verb}", body, is_read=is_read)
        except TargetError as error:
            steps = [step for words, step in _NEXT_STEPS.items() if words in str(error)]
            error.args = (Finding("errors", error=[text_of(error), *steps]),)
            raise
