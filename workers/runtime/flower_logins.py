"""Flower 2.2 treats all its logins alike, and tells a task nothing of who sent it. It has no hook for either."""

from base64 import b64decode
from typing import Any

from flower.api.tasks import BaseTaskHandler
from flower.views import BaseHandler
from flower.views.tasks import TasksDataTable
from tornado.web import HTTPError

from bcs_sync.model.audit import Caller
from bcs_sync.settings import Settings, state_dir
from workers.runtime.auditing import CALLER_HEADER

_PAGE_HEADER = "X-Bcs-Sync-Page"

_flowers_user, _flowers_task_arguments = BaseHandler.get_current_user, BaseTaskHandler.get_task_args


class _ReadOnlyLogin(str):
    """Its right is part of it, so there is no moment at which a new login has the wrong one."""


def logins(settings: Settings) -> list[str]:
    viewer = settings.flower.read_only_auth
    return [state_dir.flower_login(settings), *([_ReadOnlyLogin(viewer.get_secret_value())] if viewer else [])]


def install() -> None:
    BaseHandler.get_current_user, BaseTaskHandler.get_task_args = _current_user, _task_arguments


def is_read_only(handler: Any) -> bool:
    """Only a login that is known to have the right may change anything."""
    known = handler.application.options.basic_auth
    return bool(known) and _login(handler) not in (each for each in known if not isinstance(each, _ReadOnlyLogin))


def caller_of(handler: Any) -> Caller:
    request, user = handler.request, handler.current_user
    if not isinstance(user, str):  # as it is under OAuth
        user = _login(handler).partition(":")[0] if handler.application.options.basic_auth else "unknown"
    means = "page" if _PAGE_HEADER in request.headers else "Flower's API"
    return Caller(user, f"{means} from {request.remote_ip}")


def _login(handler: Any) -> str:
    """Flower has checked it by now."""
    return b64decode(handler.request.headers["Authorization"].split()[1].encode()).decode()


def _current_user(handler: Any) -> Any:
    """Every route that needs a login comes through here, so one that a later Flower adds is covered too."""
    user = _flowers_user(handler)
    # The list of tasks is read with a POST.
    only_looks = handler.request.method in ("GET", "HEAD") or isinstance(handler, TasksDataTable)
    if not only_looks and is_read_only(handler):
        raise HTTPError(403, "This login can only look")
    return user


def _task_arguments(handler: Any) -> tuple[Any, Any, dict[str, Any]]:
    args, kwargs, options = _flowers_task_arguments(handler)
    if not isinstance(headers := options.get("headers") or {}, dict):
        raise HTTPError(400, "headers must be an object")
    options["headers"] = headers | {CALLER_HEADER: caller_of(handler)}
    return args, kwargs, options
