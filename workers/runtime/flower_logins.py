"""Who sends a request to Flower, and what they may do.

Flower 2.2 treats all its logins alike, knows no hashes, fails on a login that is not ASCII, and tells a task nothing of
who sent it. It has no hook for any of these. All but a `_Background` job runs on Flower's loop.
"""

import asyncio
import secrets
from base64 import b64decode
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from hmac import compare_digest
from threading import BoundedSemaphore
from typing import Any, NamedTuple, TypeVar
from unicodedata import normalize

import bcrypt
from flower.api import BaseApiHandler
from flower.api.tasks import BaseTaskHandler
from flower.utils.authentication import authenticate
from flower.views import BaseHandler
from flower.views.tasks import TasksDataTable
from tornado.web import HTTPError

from bcs_sync.audit import refusals
from bcs_sync.audit.entries import UNKNOWN, Caller
from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding, Text, dump_text
from bcs_sync.settings import state_dir
from bcs_sync.settings.logins import ACT, MAX_PASSWORD_BYTES, read_logins
from bcs_sync.settings.whole import Settings
from workers import shared
from workers.runtime.auditing import CALLER_HEADER

_PAGE_HEADER = "X-Bcs-Sync-Page"
_Result = TypeVar("_Result")

_flowers_task_arguments, _flowers_api_preparing = BaseTaskHandler.get_task_args, BaseApiHandler.prepare


class _ReadOnlyLogin(str):
    """Its right is part of it, so there is no moment at which a new login has the wrong one."""


class _Login(NamedTuple):
    name: str
    may_act: bool


class _Background:
    """One thread with a short queue, so that a flood of requests takes neither all cores nor all memory."""

    def __init__(self, most_waiting: int) -> None:
        self._thread, self._places = ThreadPoolExecutor(1), BoundedSemaphore(most_waiting)

    def submit(self, job: Callable[[], _Result]) -> Future[_Result] | None:
        """None if the queue is full."""
        if not self._places.acquire(blocking=False):
            return None
        future = self._thread.submit(job)
        future.add_done_callback(lambda _: self._places.release())
        return future


_hashing, _auditing = _Background(64), _Background(1000)
_accepted: dict[str, bytes] = {}  # by hash, the password that has matched it


def logins(settings: Settings) -> list[str]:
    """Those that people share. Never none, or Flower would ask for no login."""
    viewer = settings.flower.read_only_auth
    return [_full_login(settings), *([_ReadOnlyLogin(viewer.get_secret_value())] if viewer else [])]


def _full_login(settings: Settings) -> str:
    if settings.flower.basic_auth:
        return settings.flower.basic_auth.get_secret_value()
    generated = f"admin:{secrets.token_urlsafe(18)}"
    if settings.flower.logins_file:
        return generated  # which nobody is told, so that every action has a person's name
    if not (login := state_dir.read(settings.state_dir, state_dir.FLOWER_LOGIN)):
        state_dir.write(settings.state_dir, state_dir.FLOWER_LOGIN, login := generated)
    return login


def install() -> None:
    BaseHandler.login, BaseHandler.prepare, BaseApiHandler.prepare = None, _prepare, _prepare
    BaseHandler.get_current_user, BaseTaskHandler.get_task_args = _current_user, _task_arguments


def is_read_only(handler: Any) -> bool:
    return bool(handler.login and not handler.login.may_act)


def caller_of(handler: Any) -> Caller:
    user = handler.current_user  # under OAuth, an address
    return _caller(handler, user if isinstance(user, str) else handler.login.name if handler.login else UNKNOWN)


def audit_refusal(handler: Any, why: Text, name: str | None = None) -> None:
    """Of a wrong login, with the `name` to record, or of a known person's request to act."""
    if name or (handler.login and not _only_looks(handler)):
        caller = _caller(handler, name or handler.login.name)
        request = f"{handler.request.method} {handler.request.path}"
        _auditing.submit(partial(refusals.record, shared.settings().redis_servers, caller, request, why))


def _caller(handler: Any, name: str) -> Caller:
    request = handler.request
    means = "page" if _PAGE_HEADER in request.headers or "/api/" not in request.path else "Flower's API"
    return Caller(name, dump_text(Finding("origin-from", means=means, address=request.remote_ip)))


async def _prepare(handler: Any) -> None:
    """Tornado awaits this before any route, whereas `get_current_user` cannot wait for a hash."""
    if isinstance(handler, BaseApiHandler):
        _flowers_api_preparing(handler)
    scheme, _, encoded = handler.request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic" and handler.application.options.basic_auth:
        handler.login = await _identify(handler, _decoded(encoded))


def _decoded(encoded: str) -> str:
    """Browsers and curl send UTF-8, and Python's requests sends Latin-1. An accent may be a character of its own."""
    try:
        return normalize("NFC", b64decode(encoded).decode())
    except UnicodeDecodeError as error:
        return error.object.decode("latin-1")
    except ValueError:
        return ""


async def _identify(handler: Any, given: str) -> _Login | None:
    name, _, password = given.partition(":")
    shared_logins = {normalize("NFC", each): each for each in handler.application.options.basic_auth}
    for text, login in shared_logins.items():
        if compare_digest(given.encode(), text.encode(errors="surrogateescape")):
            return _Login(name, may_act=not isinstance(login, _ReadOnlyLogin))
    people = {}
    if file := shared.settings().flower.logins_file:
        with suppress(SyncError):  # the log and `status` say why
            people = read_logins(file)
    # An unknown name takes a hash too, or the time would tell which names exist.
    person = people.get(name) or next(iter(people.values()), None)
    if person and await _matches(name, password.encode()[:MAX_PASSWORD_BYTES], person.hashed) and name in people:
        return _Login(name, may_act=person.right == ACT)
    # An unknown name may be a password that was typed in the wrong field.
    is_known = name in people or any(each.startswith(f"{name}:") for each in shared_logins)
    audit_refusal(handler, Finding("refused-login"), name if is_known else UNKNOWN)
    return None


async def _matches(name: str, password: bytes, hashed: str) -> bool:
    """Whoever has logged in once waits for no hash, however many others do."""
    if hashed in _accepted and compare_digest(_accepted[hashed], password):
        return True
    if not (job := _hashing.submit(partial(_check_password, name, password, hashed))):
        raise HTTPError(503, "Too many logins are being checked; try again")
    if is_right := await asyncio.wrap_future(job):
        _accepted[hashed] = password
    return is_right


@lru_cache(maxsize=256)  # a page's first requests come together, and a forgotten tab repeats an old password
def _check_password(_name: str, password: bytes, hashed: str) -> bool:
    return bcrypt.checkpw(password, hashed.encode())


def _only_looks(handler: Any) -> bool:
    return handler.request.method in ("GET", "HEAD") or isinstance(handler, TasksDataTable)  # which is read with a POST


def _current_user(handler: Any) -> Any:
    """Every route that needs a login comes through here, so one that a later Flower adds is covered too."""
    options = handler.application.options
    if options.basic_auth and not handler.login:
        raise HTTPError(401)
    if is_read_only(handler) and not _only_looks(handler):
        raise HTTPError(403, "This login can only look")
    if not options.auth:
        return True
    email = (handler.get_signed_cookie("user") or b"").decode()  # under OAuth
    return email if email and authenticate(options.auth, email) else None


def _task_arguments(handler: Any) -> tuple[Any, Any, dict[str, Any]]:
    args, kwargs, options = _flowers_task_arguments(handler)
    if not isinstance(kwargs, dict):
        raise HTTPError(400, "kwargs must be an object")
    if not isinstance(headers := options.get("headers") or {}, dict):
        raise HTTPError(400, "headers must be an object")
    options["headers"] = headers | {CALLER_HEADER: caller_of(handler)}
    return args, kwargs, options
