"""Lists, in pages of about the same number of bytes."""

from bcs_sync.net.http import TooLarge
from bcs_sync.systems.kubernetes.client import JSON, MAX_ANSWER_BYTES, KubernetesClient
from bcs_sync.systems.kubernetes.discovery import ApiResource, field_selector
from bcs_sync.systems.kubernetes.tasks import Future, Task
from bcs_sync.systems.kubernetes.wire import Json, page_in

# A server that cannot leave out the rest sends whole objects, which serve as well.
_METADATA = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
_FIRST_LIMIT, _HIGHEST_LIMIT = 100, 1000
_PAGE_BYTES, _MAX_PAGE_BYTES = 2 << 20, 16 << 20


class PageSize:
    """The server limits a page only by its count of objects. So we learn how many fit."""

    def __init__(self, highest: int | None = None) -> None:
        self.limit, self._highest = _FIRST_LIMIT, highest or _HIGHEST_LIMIT

    def fit(self, count: int, size: int) -> None:
        """It grows by steps, since a few small objects may lie among large ones."""
        if count:
            self.limit = max(min(count * _PAGE_BYTES // size, self.limit * 4, self._highest), 1)


class Pages:
    """One list. Each page is asked for while the one before it is worked on."""

    def __init__(
        self, client: KubernetesClient, resource: ApiResource, size: PageSize, *, only_metadata: bool = False
    ) -> None:
        self.version = ""  # from which to watch; known after the first page
        self._client, self._resource, self._size = client, resource, size
        self._accept = _METADATA if only_metadata else JSON
        self._next: Future[bytes] | None = Future(self._fetch({}))

    def next(self) -> Task[list[Json] | None]:
        """None after the last. Raises BadStatus(EXPIRED) when the list must start again."""
        if not self._next:
            return None
        content = yield from self._next.result()
        items, metadata = page_in(content)
        self._size.fit(len(items), len(content))
        self.version = metadata.resource_version
        self._next = Future(self._fetch({"continue": metadata.continue_})) if metadata.continue_ else None
        return items

    def close(self) -> None:
        if self._next:
            self._next.close()

    def _fetch(self, query: Json) -> Task[bytes]:
        while True:
            limit = self._size.limit
            path = self._resource.url({"limit": limit} | query)
            # Not every aggregated API obeys the limit.
            max_bytes = _MAX_PAGE_BYTES if limit > 1 else MAX_ANSWER_BYTES
            try:
                return (yield from self._client.get(path, accept=self._accept, max_bytes=max_bytes))
            except TooLarge:
                if limit == 1:
                    raise
                self._size.limit = max(limit // 10, 1)


def current_version(client: KubernetesClient, resource: ApiResource) -> Task[str]:
    # With selectors, the server might go through every object to find the first.
    content = yield from client.get(resource._replace(fields=(), labels="").url({"limit": 1}), accept=_METADATA)
    return page_in(content)[1].resource_version


def find(client: KubernetesClient, resource: ApiResource, namespace: str, name: str) -> Task[Json | None]:
    """By a list, so that it takes no right to `get`."""
    one = resource._replace(namespace=namespace, fields=(field_selector("metadata.name", "=", name),))
    content = yield from client.get(one.url({}))
    items, _ = page_in(content)
    return next((each for each in items if each["metadata"]["name"] == name), None)
