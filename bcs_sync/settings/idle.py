"""Settings that are given, but have no effect with the others. Each system has the rules for its own."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import TypeVar

from bcs_sync.api.cluster import Cluster
from bcs_sync.api.rules import ClusterUse, Idle, IdleRules, given
from bcs_sync.api.table import Table
from bcs_sync.api.tls import Tls
from bcs_sync.logs import describe_fault
from bcs_sync.model.findings import Finding, Text
from bcs_sync.settings.clusters import cluster_type, inherited
from bcs_sync.settings.plugins import BROKEN_SYSTEMS, PROVIDERS, SYSTEMS, import_named, target_spec
from bcs_sync.settings.whole import Settings, once_for_settings

_SAMPLE_ID = "BCS-K8S-0"
_Found = TypeVar("_Found")


class _AllRules:
    """Those of every system. A plugin's fault must not take `status` with it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rules: dict[str, IdleRules] = {}
        self.faults: dict[str, Text] = dict(BROKEN_SYSTEMS)

    def ask(self, question: Callable[[IdleRules], Iterable[_Found]]) -> list[_Found]:
        found: list[_Found] = []
        for name, spec in SYSTEMS.items():
            try:
                if name not in self._rules:
                    self._rules[name] = import_named(spec.idle)(self._settings)
                found += question(self._rules[name])
            except Exception as error:
                self.faults[name] = Finding("idle-rules-broken", plugin=name, fault=describe_fault(error))
        return found


@once_for_settings
def idle_settings(settings: Settings) -> list[Text]:
    """`settings` are as loaded, without what the providers add."""
    rules = _AllRules(settings)
    uses = [settings.use_of(cluster, settings.place_of(index)) for index, cluster in enumerate(settings.clusters)]
    found = [
        (f"{use.place}.{where}".rstrip("."), why)
        for use in uses
        for where, why in _of_cluster(settings, rules, use)
        if not where or _key_in(where) in use.cluster.model_fields_set
    ]
    uses += map(settings.use_of, _samples(settings))
    found += [*_of_defaults(settings, rules, uses), *_of_own_tables(settings)]
    found += rules.ask(lambda system: system.of_tables(uses))
    reasons: dict[str, Text] = {}
    for place, why in [*found, *_of_tls_tables(settings)]:
        # Of a table that is idle as a whole, no single key is named.
        if reasons.keys().isdisjoint(accumulate(place.split("."), "{}.{}".format)):
            reasons[place] = why
    return [*rules.faults.values(), *(Finding("idle-setting", place=place, why=why) for place, why in reasons.items())]


def idle_patterns(settings: Settings, clusters: Iterable[Cluster]) -> list[Text]:
    """Those that have no effect since none of these clusters, which have been read, has the kinds that they name."""
    rules, read = _AllRules(settings), list(clusters)
    return rules.ask(lambda system: system.of_found_kinds(read))


def _samples(settings: Settings) -> Iterator[Cluster]:
    """What the providers may list. One that leaves the source open may list clusters of any."""
    for provider, table in settings.providers.items():
        shared = PROVIDERS.load(provider).cluster_keys(table, _SAMPLE_ID)
        for source, spec in SYSTEMS.items():
            if spec.sample_cluster is not None and shared.get("source", source) == source:
                own = shared if "source" in shared else {}
                yield cluster_type(source).model_validate(
                    {"id": _SAMPLE_ID, "source": source, **spec.sample_cluster, **own}
                )


def _of_cluster(settings: Settings, rules: _AllRules, use: ClusterUse) -> Idle:
    """Its places are within the cluster's table. An empty one is the table as a whole."""
    if use.targets or use.is_autoscaled:
        yield from rules.ask(lambda system: system.of_cluster(use))
    elif use.cluster.biz_id is None and any(
        target_spec(each, settings.table(each)).files_by_business for each in settings.target_names
    ):
        yield "", Finding("idle-no-business", id=use.cluster.id)
    else:
        yield "", Finding("idle-no-target", id=use.cluster.id)


def _key_in(place: str) -> str:
    return re.split(r"[.\[]", place)[0]


def _of_defaults(settings: Settings, rules: _AllRules, uses: list[ClusterUse]) -> Idle:
    """A default is idle only where it is so for every cluster that takes it."""
    idle: dict[str, dict[str, Text]] = {}  # by key, and then by place
    for use in uses:
        own = dict.fromkeys(use.cluster.model_fields_set)
        if not use.place:  # a listed cluster need not have the keys of its sample
            own = dict.fromkeys(own.keys() - set(SYSTEMS[use.cluster.source].sample_cluster or ()))
        if not (taken := inherited(settings.defaults, own | {"source": use.cluster.source})):
            continue
        found = [*_of_cluster(settings, rules, use._replace(cluster=use.cluster.model_copy(update=taken)))]
        for key in taken:
            places = {where: why for where, why in found if _key_in(where) == key}
            idle[key] = {where: why for where, why in idle.get(key, places).items() if where in places}
    takes_source = any(
        "source" not in use.cluster.model_fields_set
        if use.place
        else use.cluster.source == settings.defaults.get("source")
        for use in uses
    )
    for key in settings.defaults:
        if key not in idle and not (key == "source" and takes_source):
            yield f"defaults.{key}", Finding("idle-default")
        yield from ((f"defaults.{where}", why) for where, why in idle.get(key, {}).items())
    for key, value in settings.defaults.items():
        if isinstance(value, Table):
            yield from _of_tls_tables(value, f"defaults.{key}")


def _of_own_tables(settings: Settings) -> Idle:
    # Included clusters come last, and their places start with a file's name.
    if not (settings.clusters and ": " in settings.place_of(len(settings.clusters) - 1)):
        yield from given(settings, "", ["include"], Finding("idle-include"))
    for provider, table in settings.providers.items():
        if not table.include or "*" in table.exclude:
            yield provider, Finding("idle-provider")
    if not settings.guard.brakes:
        yield from given(settings.guard, "guard", ["live_window"], Finding("idle-brake-off"))
    if not settings.notify.urls:
        yield from given(settings, "", ["notify"], Finding("idle-needs", setting="urls"))
    if settings.redis_sentinel and not settings.redis_sentinel.password:
        yield from given(settings.redis_sentinel, "redis_sentinel", ["user"], Finding("idle-no-password"))


def _of_tls_tables(top: Table, top_place: str = "") -> Idle:
    for place, table in tables_in(top, top_place):
        if isinstance(table, Tls) and not table.verify:
            keys = ["ca_file", *(["check_hostname"] if table.check_hostname else [])]
            yield from given(table, place, keys, Finding("idle-unverified"))
        if isinstance(table, Tls) and not table.key_file:
            yield from given(table, place, ["key_password"], Finding("idle-no-key-file"))


def tables_in(table: Table, place: str = "") -> Iterator[tuple[str, Table]]:
    """Itself and those that are given within it, each after its place."""
    yield place, table
    for key, value in table:
        if isinstance(value, Table) and key in table.model_fields_set:
            yield from tables_in(value, f"{place}.{key}".lstrip("."))
        elif isinstance(value, list):
            for index, each in enumerate(value):
                if isinstance(each, Table):
                    yield from tables_in(
                        each, table.place_of(index) if isinstance(table, Settings) else f"{key}[{index}]"
                    )
