"""Has an operator's task that failed for some cluster show as a failure in Flower.

Such a task returns its outcomes all the same, since callers read them. So only the event differs, and for that
Celery 5.7 has no hook but the request's class.
"""

from contextlib import suppress
from typing import Any

from redis import RedisError

from workers.runtime.fleet_time import Request


class OperatorRequest(Request):
    def send_event(self, type: str, **fields: Any) -> None:
        if type == "task-succeeded" and (troubles := self._troubles()):
            more = f" (and {len(troubles) - 1:,} more)" if troubles[1:] else ""
            type, fields = "task-failed", fields | {"exception": troubles[0] + more}
        super().send_event(type, **fields)

    def _troubles(self) -> list[str]:
        """The event itself has only the first 1,024 characters of the result."""
        outcomes = None
        if not self.request_dict.get("ignore_result"):
            with suppress(RedisError):
                outcomes = self.task.backend.get_task_meta(self.id, cache=False)["result"]
        return [
            f"{each['cluster']} {each['target']}: {trouble}"
            for each in outcomes or ()
            if (trouble := each.get("error") or each.get("skipped"))
        ]
