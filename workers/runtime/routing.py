"""Sends a task to its pool's or shard's queue, whoever calls it. The rest go to `control`."""

from typing import Any

from bcs_sync.fleet import task_names


def route(name: str, args: Any, kwargs: Any, *_: Any, **__: Any) -> dict[str, str] | None:
    if name == task_names.AUTOSCALE_TASK:
        return {"queue": task_names.AUTOSCALE}
    target = name.removeprefix(task_names.sync_task(""))
    arguments = dict(zip(("cluster", "shard"), args or (), strict=False)) | (kwargs or {})
    if target == name or "shard" not in arguments:
        return None
    return {"queue": task_names.shard_queue(target, arguments["shard"])}
