"""`autoscalers`: each one's samples and last decision, and what `status` has to say of them."""

from collections.abc import Mapping
from dataclasses import asdict

from bcs_sync.cli.output import print_json, print_table, say, warn
from bcs_sync.errors import SyncError
from bcs_sync.model.words import ago
from bcs_sync.report.observe import observe
from bcs_sync.report.scaling import round_problems
from bcs_sync.report.scope import Scope


def autoscalers(scope: Scope, *, as_json: bool, with_samples: bool) -> None:
    if not scope.autoscaled():
        raise SyncError("the autoscaler is off; add an [autoscaler] table, and leave it in the cluster's targets")
    states = observe(scope).scaling
    found = [(cluster, name, memory) for cluster, state in states.items() for name, memory in state.memories.items()]
    if as_json:
        places = (
            {"cluster": cluster, **dict(zip(("namespace", "name"), name.split("/"), strict=True))}
            for cluster, name, _ in found
        )
        print_json([place | asdict(memory) for place, (*_, memory) in zip(places, found, strict=True)])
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
            (
                (
                    *(
                        cluster,
                        name,
                        each.target or "-",
                        f"{sum(map(bool, each.samples.values()))}/{len(each.samples)}",
                    ),
                    *_percentages(each.usage),
                    ago(states[cluster].now - each.scaled_at if each.scaled_at > 0 else None),
                    each.decision,
                )
                for cluster, name, each in found
            ),
        )
    for cluster, state in states.items():
        if state.paused:
            warn(f"Note: {cluster}: scaling is paused; `bcs-sync resume --target autoscaler` ends that")
        for problem in round_problems(scope.settings, state):
            warn(f"Note: {cluster}: {problem}")


def _percentages(usage: Mapping[str, float | None]) -> list[str]:
    return ["-" if usage.get(resource) is None else f"{usage[resource]:g}%" for resource in ("cpu", "memory")]
