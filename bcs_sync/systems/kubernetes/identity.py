"""Which cluster answers. The namespace kube-system cannot be deleted, so its uid lasts as long as the cluster."""

from collections.abc import Callable

from bcs_sync.api.errors import SourceLost
from bcs_sync.net.http import BadStatus
from bcs_sync.systems.kubernetes.tasks import Future, Task
from bcs_sync.systems.kubernetes.wire import FORBIDDEN, NOT_FOUND, Json

_NAME = "kube-system"
_LIST, _GET = f"/api/v1/namespaces?fieldSelector=metadata.name%3D{_NAME}", f"/api/v1/namespaces/{_NAME}"

UNREADABLE = f"the namespace {_NAME} cannot be read"


class Identity:
    def __init__(self, read: Callable[[str], Task[Json]]) -> None:
        self.uid: str | None = None  # empty if it may not be read
        self._read = read
        self._asking: Future[str] | None = None

    def confirm(self) -> Task[None]:
        """Raises SourceLost unless the answer is the same as the first. Those who ask together share a request."""
        if not self._asking or self._asking.is_done:
            self._asking = Future(self._ask())
        uid = yield from self._asking.result()
        if self.uid is None:
            self.uid = uid
        elif uid and uid != self.uid:
            raise SourceLost(f"the uid of {_NAME} has changed to {uid}")

    def close(self) -> None:
        if self._asking:
            self._asking.close()

    def _ask(self) -> Task[str]:
        """An account may have the right to list namespaces, or only to get this one."""
        for path in (_LIST, _GET):
            try:
                document = yield from self._read(path)
            except BadStatus as error:
                if error.status not in (FORBIDDEN, NOT_FOUND):
                    raise
                continue
            items = document.get("items")
            for each in items if isinstance(items, list) else [document]:
                match each:
                    case {"metadata": {"name": name, "uid": str(uid)}} if name == _NAME:
                        return uid
        return ""
