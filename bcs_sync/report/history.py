"""Answers a question from the history, and says what the answer may lack. It works without a fleet."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address

from redis import RedisError

from bcs_sync.errors import SyncError
from bcs_sync.fleet import recorder_state, roster_store
from bcs_sync.fleet.recorder_state import RecorderState
from bcs_sync.history import queries
from bcs_sync.history.database import identity, transaction
from bcs_sync.history.errors import NoDatabaseYet
from bcs_sync.history.location import database_name
from bcs_sync.history.queries import Json, Question
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.model.cluster_patterns import is_one_id, matching
from bcs_sync.model.words import suggestion
from bcs_sync.settings import Settings
from bcs_sync.settings.plugins import SOURCES

_QUERY_SECONDS = 60


@dataclass(frozen=True)
class Answer:
    spans: list[Json]  # with their `changes`, if the question names one object
    gaps: list[Json]
    # Sentences on why else it may be incomplete.
    warnings: list[str]


def ask(settings: Settings, question: Question, *, limit: int, patience: float = 0) -> Answer:
    """It first gives the recorder up to `patience` seconds to store what is waiting."""
    question, recorder = _checked(question), _recorder_state(settings, patience)
    try:
        with transaction(settings, read_only=True, timeout=_QUERY_SECONDS) as connection:
            question = _with_ids(question, settings, queries.recorded_clusters(connection))
            spans = queries.find_spans(connection, question, limit + 1) if limit else []
            is_cut = len(spans) > limit
            if limit and _names_one_object(question, spans):
                spans = queries.timeline(connection, question, limit)
                is_cut |= sum(len(span["changes"]) for span in spans) == limit
            gaps, database = queries.find_gaps(connection, question, time.time()), identity(connection)
    except NoDatabaseYet as error:
        raise SyncError(f"there is no history: {error}. {_why_none(settings, recorder)}") from None
    warnings = [f"only the newest {limit:,} are shown; ask more narrowly, or raise --limit"] if is_cut else []
    if not settings.history.record_objects:
        warnings.append("nothing new is recorded, since history.record_objects is false")
    elif recorder.error:
        warnings.append(f"the history is not being recorded: {recorder.error}")
    if recorder.database not in ("", database):
        warnings.append(f"this is {database_name(settings)}, but the fleet records in another: {recorder.place}")
    earliest = question.until if question.since is None else question.since
    if earliest is not None and earliest < time.time() - settings.history.keep_days * 86_400:
        warnings.append(f"what ended more than {settings.history.keep_days:g} days ago is no longer kept")
    if question.ip or question.node or question.image:
        gaps = _of_placed_kinds(settings, gaps)
    return Answer(spans[-limit:], gaps, warnings)


def _of_placed_kinds(settings: Settings, gaps: list[Json]) -> list[Json]:
    """A gap in a kind such as ConfigMap hides no IP, node or image. If a cluster's source is unknown, all count."""
    if not any(gap["kind"] for gap in gaps):
        return gaps
    placed = {}
    with suppress(SyncError):
        clusters = roster_store.last_known(settings).apply(settings).clusters
        placed = {each.id: SOURCES.load(each.source).placements for each in clusters}
    return [
        gap for gap in gaps if not gap["kind"] or gap["cluster"] not in placed or gap["kind"] in placed[gap["cluster"]]
    ]


def _checked(question: Question) -> Question:
    for name in ("cluster", "ip", "node", "image"):
        if (text := getattr(question, name)) is not None:
            if not (text := text.strip()) or not text.isprintable():
                raise SyncError(f"{name}: {text!r} is empty, or cannot be printed")
            question = replace(question, **{name: text})
    if question.since is not None and question.until is not None and question.since > question.until:
        raise SyncError("the period ends before it begins")
    try:
        return question if question.ip is None else replace(question, ip=str(ip_address(question.ip.strip("[]"))))
    except ValueError:
        raise SyncError(f"ip: expected an address such as 10.0.0.7, but got {question.ip!r}") from None


def _with_ids(question: Question, settings: Settings, recorded: list[str]) -> Question:
    """In place of its pattern of clusters."""
    known = sorted({*recorded, *(each.id for each in settings.clusters)})
    if not (cluster := question.cluster) or not known:
        return question
    if is_one_id(cluster) and cluster.lower() not in map(str.lower, known):
        raise SyncError(f"the history has no cluster {cluster!r}; {suggestion(cluster, known, at_most=10)}")
    return replace(question, cluster=",".join(sorted(matching(cluster, known))))


def _names_one_object(question: Question, spans: list[Json]) -> bool:
    objects = question.objects
    is_of_the_cluster = bool(objects.namespace and spans) and not any(span["namespace"] for span in spans)
    return objects.name is not None or is_of_the_cluster


def _recorder_state(settings: Settings, patience: float) -> RecorderState:
    state = RecorderState()
    with suppress(RedisError, SyncError):
        client = redis_client.connect(settings)
        if patience and recorder_state.is_at_work(client) and not recorder_state.load(client).error:
            _await_queues(settings, time.monotonic() + patience)
        state = recorder_state.load(client)
    return state


def _await_queues(settings: Settings, deadline: float) -> None:
    asked_at = None
    for cluster in roster_store.current(settings).clusters:
        while time.monotonic() < deadline:
            source = LedgerView(settings, cluster.id).source()
            asked_at = asked_at or source.now
            if source.history_waits_since is None or source.history_waits_since > asked_at:
                break
            time.sleep(0.05)


def _why_none(settings: Settings, recorder: RecorderState) -> str:
    if not settings.history.record_objects:
        return "None is recorded, since history.record_objects is false"
    if recorder.error:
        return f"The fleet cannot record it: {recorder.error}"
    if recorder.place:
        return f"The fleet records in {recorder.place}; ask there, or set history.url"
    return "It begins once a watcher and the control pool run"
