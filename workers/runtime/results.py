"""Celery 5.7's store of results, on connections that follow a new master. It has no option for their class."""

from typing import Any

from celery.backends.redis import RedisBackend

from bcs_sync.ledger.failover import Connection, TlsConnection


class Backend(RedisBackend):  # type: ignore[misc]
    def _get_pool(self, **options: Any) -> Any:
        is_tls = "ssl_cert_reqs" in options
        return super()._get_pool(**options | {"connection_class": TlsConnection if is_tls else Connection})
