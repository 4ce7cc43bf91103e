"""`autoscalers`: each one's samples and last decision, and what `status` has to say of them."""

from collections.abc import Mapping
from typing import Any

from bcs_sync.api.autoscaler import ScalingMemory
from bcs_sync.cli.output import print_json, print_table, say, warn
from bcs_sync.errors import SyncError
from bcs_sync.model.words import ago
from bcs_sync.report.health import round_problems
from bcs_sync.report.observe import observe
from bcs_sync.report.scope import Scope


def autoscalers(scope: Scope, *, as_json: bool, with_samples: bool) -> None:
    if not scope.autoscaled():
        raise SyncError("the autoscaler is off; add an [autoscaler] table, and leave it in the cluster's targets")
    states = observe(scope).scaling
    found = [(cluster, name, memory) for cluster, state in states.items() for name, memory in state.memories.items()]
    if as_json:
        print_json([_as_json(*each) for each in found])
    elif not found:
        say("There are none.")
    elif with_samples:
        rows = (
            (cluster, name, group, *_percentages(usage))
            for cluster, name, each in found
            for group, usage in each.samples.items()
        )
        print_table(("CLUSTER", "AUTOSCALER", "TASKGROUP", "CPU", "MEMORY"), rows)
    else:
        print_table(
            ("CLUSTER", "AUTOSCALER", "TARGET", "SAMPLED", "CPU", "MEMORY", "SCALED", "DECISION"),
            ((cluster, name, *_summary(memory, states[cluster].now)) for cluster, name, memory in found),
        )
    for cluster, state in states.items():
        if state.paused:
            warn(f"Note: {cluster}: scaling is paused; `bcs-sync resume --target autoscaler` ends that")
        for problem in round_problems(scope.installation, state):
            warn(f"Note: {cluster}: {problem}")


def _as_json(cluster: str, full_name: str, memory: ScalingMemory) -> dict[str, Any]:
    namespace, name = full_name.split("/")
    return {"cluster": cluster, "namespace": namespace, "name": name} | vars(memory) | {"problem": str(memory.problem)}


def _summary(memory: ScalingMemory, now: float) -> list[str]:
    sampled = f"{sum(map(bool, memory.samples.values()))}/{len(memory.samples)}"
    scaled = ago(now - memory.scaled_at if memory.scaled_at > 0 else None)
    return [memory.target or "-", sampled, *_percentages(memory.usage), scaled, memory.decision]


def _percentages(usage: Mapping[str, float | None]) -> list[str]:
    return ["-" if usage.get(resource) is None else f"{usage[resource]:g}%" for resource in ("cpu", "memory")]
