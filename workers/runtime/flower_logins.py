"""Flower 2.2 treats all its logins alike, fails on one that is not ASCII, and tells a task nothing of who sent it.

It has no hook for any of these.
"""

import secrets
from base64 import b64decode
from hmac import compare_digest
from itertools import product
from typing import Any
from unicodedata import normalize

from flower.api.tasks import BaseTaskHandler
from flower.utils.authentication import authenticate
from flower.views import BaseHandler
from flower.views.tasks import TasksDataTable
from tornado.web import HTTPError

from bcs_sync.audit.entries import Caller
from bcs_sync.model.findings import Finding, dump_text
from bcs_sync.settings import state_dir
from bcs_sync.settings.whole import Settings
from workers.runtime.auditing import CALLER_HEADER

_PAGE_HEADER = "X-Bcs-Sync-Page"

_flowers_task_arguments = BaseTaskHandler.get_task_args


class _ReadOnlyLogin(str):
    """Its right is part of it, so there is no moment at which a new login has the wrong one."""


def logins(settings: Settings) -> list[str]:
    viewer = settings.flower.read_only_auth
    return [_full_login(settings), *([_ReadOnlyLogin(viewer.get_secret_value())] if viewer else [])]


def _full_login(settings: Settings) -> str:
    if settings.flower.basic_auth:
        return settings.flower.basic_auth.get_secret_value()
    if not (login := state_dir.read(settings.state_dir, state_dir.FLOWER_LOGIN)):
        state_dir.write(settings.state_dir, state_dir.FLOWER_LOGIN, login := f"admin:{secrets.token_urlsafe(18)}")
    return login


def install() -> None:
    BaseHandler.get_current_user, BaseTaskHandler.get_task_args = _current_user, _task_arguments


def is_read_only(handler: Any) -> bool:
    return bool(handler.application.options.basic_auth) and isinstance(_login(handler), _ReadOnlyLogin)


def caller_of(handler: Any) -> Caller:
    request, user = handler.request, handler.current_user
    if not isinstance(user, str):  # as it is under OAuth
        user = _login(handler).partition(":")[0] if handler.application.options.basic_auth else "unknown"
    means = "page" if _PAGE_HEADER in request.headers else "Flower's API"
    return Caller(user, dump_text(Finding("origin-from", means=means, address=request.remote_ip)))


def _login(handler: Any) -> str:
    """The known login that the request gives."""
    scheme, _, encoded = handler.request.headers.get("Authorization", "").partition(" ")
    try:
        given = b64decode(encoded)
    except ValueError:
        raise HTTPError(401) from None
    # Browsers and curl send UTF-8, and Python's requests sends Latin-1.
    readings = [_comparable(given.decode(encoding, "surrogateescape")) for encoding in ("utf-8", "latin-1")]
    known: list[str] = handler.application.options.basic_auth
    for reading, login in product(readings, known):
        if scheme.lower() == "basic" and compare_digest(reading, _comparable(login)):
            return login
    raise HTTPError(401)


def _comparable(login: str) -> bytes:
    """A letter with an accent can be typed as one character or as two."""
    return normalize("NFC", login).encode(errors="surrogateescape")


def _current_user(handler: Any) -> Any:
    """Every route that needs a login comes through here, so one that a later Flower adds is covered too."""
    options = handler.application.options
    if options.basic_auth:
        _login(handler)
    # The list of tasks is read with a POST.
    only_looks = handler.request.method in ("GET", "HEAD") or isinstance(handler, TasksDataTable)
    if not only_looks and is_read_only(handler):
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
