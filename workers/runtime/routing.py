"""Sends a task to its pool's or shard's queue, whoever calls it. The rest go to `control`."""

from typing import Any

from bcs_sync.fleet import broker


def route(name: str, args: Any, kwargs: Any, *_: Any, **__: Any) -> dict[str, str] | None:
    if name == broker.AUTOSCALE_TASK:
        return {"queue": broker.AUTOSCALE}
    target = name.removeprefix(broker.sync_task(""))
    arguments = dict(zip(("cluster", "shard"), args or (), strict=False)) | (kwargs or {})
    if target == name or "shard" not in arguments:
        return None
    return {"queue": broker.shard_queue(target, arguments["shard"])}
