"""`events`: the changes that the watchers have published. They name objects, and never hold content."""

import logging

from redis import RedisError

from bcs_sync import logs
from bcs_sync.cli.output import print_json, say
from bcs_sync.fleet.routes import kinds_in
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.inspecting import Inspector, LoggedChange, await_changes
from bcs_sync.local.supervisor import stop_on_signal
from bcs_sync.model.keys import key_parts
from bcs_sync.model.selection import Selection
from bcs_sync.report.observe import naming_redis_errors
from bcs_sync.report.scope import Scope

_log_once = logs.LogOnce(logging.getLogger(__name__))


def events(scope: Scope, text: str | None, *, last: int, follow: bool, as_json: bool) -> None:
    logs.configure("events")
    with naming_redis_errors(scope.redis_servers):
        routes = scope.live_routes()
        selection = Selection.parse(text).among(kinds_in(routes))
        ledgers = {each.cluster.id: Inspector(scope.redis_servers, each.cluster.id) for each in routes}
        after, newest = {}, list[LoggedChange]()
        for ledger in ledgers.values():
            after[ledger], found = ledger.changes(last, selection.paths())
            newest += reversed(found)
    for change in sorted(newest, key=lambda each: each.time)[-last:]:
        _print(change, as_json=as_json)
    stop = stop_on_signal()
    while follow and after and not stop.is_set():
        try:
            for change in await_changes(after):
                after[ledgers[change.cluster]] = change.id
                if selection.matches(change.key):
                    _print(change, as_json=as_json)
            _log_once.clear("following")
        except RedisError as error:
            _log_once.report("following", f"{redis_client.describe_error(scope.redis_servers, error)}; waiting")
            stop.wait(1)


def _print(change: LoggedChange, *, as_json: bool) -> None:
    time = logs.iso_time(change.time / 1000)
    if as_json:
        parts = key_parts(change.key)
        print_json({"time": time, "cluster": change.cluster, "action": change.action, **parts}, one_line=True)
    else:
        say(f"{time}  {change.cluster}  {change.action}  {change.key}")
