"""project-manager, which knows each project's business."""

import math
import re
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from typing import Any
from urllib.parse import urlencode

from bcs_sync.api.errors import Refused, TargetError
from bcs_sync.model.findings import Finding
from bcs_sync.net.http import Malformed
from bcs_sync.systems.cluster_manager.client import Service, business_in
from bcs_sync.systems.cluster_manager.settings import ClusterManager

_PLAIN_CODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_LONGEST_CODE = 64
_NO_PERMISSION = 40403
# Each means either that there is no such project, or that the database has failed.
_NOT_FOUND = (40404, 1405501)
_DATABASES_WORD_FOR_NONE = "record not found"
# Past this many lookups in one interval, all projects are read at once.
_SINGLE_LOOKUPS = 20
_RETRY_SECONDS = 5
_RIGHT = Finding("right-to-projects")


class Projects:
    """Safe to share between threads. It keeps what it learns for the table's `interval`."""

    def __init__(self, table: ClusterManager, tenant: str | None) -> None:
        self.table = table
        self._service = Service(table, "bcsproject", right=_RIGHT, tenant=tenant)
        self._lock = threading.Lock()
        self._answers: dict[str, tuple[float, int | TargetError | None]] = {}  # each with the time at which it lapses
        self._outage: tuple[float, TargetError] | None = None
        self._lookups, self._interval_ends = 0, -math.inf

    def business_of(self, code: str) -> int | None:
        """None if the project certainly has no business, or certainly does not exist. Any doubt is a TargetError."""
        if not 0 < len(code := code.strip()) <= _LONGEST_CODE:
            return None
        lapses_at, answer = self._answers.get(code, (-math.inf, None))
        if lapses_at <= time.monotonic():
            with self._lock:
                answer = self._learn(code)
        if isinstance(answer, TargetError):
            raise copy(answer)
        return answer

    def _learn(self, code: str) -> int | TargetError | None:
        now = time.monotonic()
        if self._interval_ends <= now:
            self._answers = {name: each for name, each in self._answers.items() if each[0] > now}
            self._lookups, self._interval_ends = 0, now + self.table.interval
        if self._answers.get(code, (now,))[0] > now:
            return self._answers[code][1]  # another thread has asked meanwhile
        if self._outage and self._outage[0] > now:
            return self._outage[1]  # or each project would wait for its own timeout
        self._lookups += 1
        if self._lookups == _SINGLE_LOOKUPS + 1:
            with suppress(TargetError):  # the token need not have the right to list
                self._keep((found := self._service.get("/projects?all=true", _listed)).items())
                if code in found:
                    return found[code]
        try:
            self._keep([(code, business := self._look_up(code))])
        except TargetError as error:
            hint = Finding("token-needs", right=_RIGHT) if getattr(error, "code", None) == _NO_PERMISSION else ""
            doubt = TargetError(Finding("project-business-unknown", error=error, hint=hint))
            failure = time.monotonic() + min(_RETRY_SECONDS, self.table.interval), doubt
            if isinstance(error, Refused | Malformed):
                self._answers[code] = failure
            else:
                self._outage = failure
            return doubt
        return business

    def _keep(self, businesses: Iterable[tuple[str, int | None]]) -> None:
        lapses_at = time.monotonic() + self.table.interval
        self._answers.update({code: (lapses_at, business) for code, business in businesses})

    def _look_up(self, code: str) -> int | None:
        if not _PLAIN_CODE.fullmatch(code):
            return self._search(code)  # in a path it could name another route
        try:
            return self._service.get(f"/projects/{code}", _business)
        except Refused as error:
            if error.code not in _NOT_FOUND:
                raise
            if _DATABASES_WORD_FOR_NONE in str(error):
                return None
            with suppress(Refused):
                return self._search(code)
            raise

    def _search(self, code: str) -> int | None:
        """Unlike a single GET, this tells an absent project from a failure."""
        return self._service.get(f"/projects?{urlencode({'all': 'true', 'projectCode': code})}", _listed).get(code)


_by_tenant: dict[str | None, Projects] = {}
_lock = threading.Lock()


def projects_of(table: ClusterManager, tenant: str | None = None) -> Projects:
    """All clusters of a process share them."""
    tenant = tenant if table.tenants else None  # or else only CMDB has tenants
    with _lock:
        if tenant not in _by_tenant or _by_tenant[tenant].table != table:
            _by_tenant[tenant] = Projects(table, tenant)
        return _by_tenant[tenant]


def _business(project: Any) -> int | None:
    if isinstance(project, dict):
        with suppress(ValueError):
            return business_in(project)
    raise Malformed(Finding("expected-project"))


def _listed(data: Any) -> dict[str, int | None]:
    match data:
        case {"total": int(total), "results": list(projects)} if total == len(projects):
            businesses = list(map(_business, projects))
            return {str(each.get("projectCode")): business for each, business in zip(projects, businesses, strict=True)}
    raise Malformed(Finding("expected-all-projects"))
