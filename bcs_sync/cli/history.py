"""`history`: what ran where, and when."""

from collections.abc import Iterator

from bcs_sync.cli.output import print_json, print_table, progress, say, warn
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.history.queries import Json, Question
from bcs_sync.model.words import some_of
from bcs_sync.report.history import ask, read_recording

_ROWS_IN_A_TABLE, _ROWS_IN_JSON = 200, 100_000
_GAPS_NAMED = 5


def history(fleet: Fleet, question: Question, *, limit: int | None, only_gaps: bool, as_json: bool) -> int:
    """Returns 1 if the answer may be incomplete. Rows beyond a given `limit` were not asked for."""
    rows = 0 if only_gaps else limit or (_ROWS_IN_JSON if as_json else _ROWS_IN_A_TABLE)
    with progress("Searching the history"):
        answer = ask(fleet, question, limit=rows, recording=read_recording(fleet, waits=True))
    if as_json:
        print_json(answer.gaps if only_gaps else answer.spans)
    elif only_gaps:
        print_table(("CLUSTER", "KIND", "FROM", "UNTIL"), map(_gap_row, answer.gaps))
    elif answer.spans:
        _print_spans(answer.spans)
    else:
        say("The history has nothing like that.")
    gaps = [] if only_gaps else answer.hiding_gaps
    for line in _describe_gaps(gaps, answer.spans):
        (warn if as_json else say)(f"Gap: {line}")
    for warning in answer.warnings:
        warn(f"Note: {warning}")
    # Every restart leaves a gap, so without a period one that has ended puts only "never" in doubt.
    if answer.spans and question.since is None and question.until is None:
        gaps = [gap for gap in gaps if not gap["until"]]
    return 1 if gaps or answer.doubts or (answer.cut and not limit) else 0


def _print_spans(spans: list[Json]) -> None:
    print_table(("FROM", "UNTIL", "CLUSTER", "OBJECT", "IP", "NODE", "IMAGES"), map(_span_row, spans))
    changes = sorted(((each, span) for span in spans for each in span.get("changes", ())), key=lambda e: e[0]["time"])
    if changes:
        say("")
        rows = ((each["time"], span["cluster"], each["action"], ", ".join(each["fields"])) for each, span in changes)
        print_table(("TIME", "CLUSTER", "CHANGE", "FIELDS"), rows)


def _span_row(span: Json) -> list[str]:
    key = "/".join(filter(None, (span["kind"], span["namespace"], span["name"])))
    facts = (",".join(span["ips"]), span["node"], ",".join(span["images"]))
    return [span["from"], span["until"] or "now", span["cluster"], key, *(each or "-" for each in facts)]


def _gap_row(gap: Json) -> list[str]:
    return [gap["cluster"], _scope_of(gap) or "all", gap["from"] or "-", gap["until"] or "now"]


def _scope_of(gap: Json) -> str:
    return "/".join(filter(None, (gap["kind"], gap.get("namespace"))))


def _describe_gaps(gaps: list[Json], spans: list[Json]) -> Iterator[str]:
    """Once there are matches, the gaps of the clusters without one share a line."""
    with_match = {span["cluster"] for span in spans}
    near = [gap for gap in gaps if gap["cluster"] in with_match] if spans else gaps
    for gap in near[-_GAPS_NAMED:]:
        subject = f"{_scope_of(gap)} in {gap['cluster']}" if gap["kind"] else gap["cluster"]
        start = f" from {gap['from']}" if gap["from"] else ""
        yield f"{subject} was not recorded{start} until {gap['until'] or 'now'}"
    if len(near) > _GAPS_NAMED:
        yield f"and {len(near) - _GAPS_NAMED:,} earlier ones; --gaps lists all"
    if spans and (others := sorted({gap["cluster"] for gap in gaps} - with_match)):
        yield f"further matches may be hidden in {some_of(others)}; --gaps lists when"
