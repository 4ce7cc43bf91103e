"""`events`: the changes that the watchers have published. They name objects, and never hold content."""

import logging

from redis import RedisError

from bcs_sync import logs
from bcs_sync.cli.output import print_json, say
from bcs_sync.fleet.routes import kinds_in
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.inspecting import Event, Inspector, await_events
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
        after, newest = dict.fromkeys(ledgers.values(), "0"), list[Event]()
        for ledger in ledgers.values():
            if kept := ledger.events():
                after[ledger] = kept[-1].id
                newest += [event for event in kept if selection.matches(event.key)][-last:] if last else []
    for event in sorted(newest, key=lambda each: each.time)[-last:]:
        _print(event, as_json=as_json)
    stop = stop_on_signal()
    while follow and after and not stop.is_set():
        try:
            for event in await_events(after):
                after[ledgers[event.cluster]] = event.id
                if selection.matches(event.key):
                    _print(event, as_json=as_json)
            _log_once.clear("following")
        except RedisError as error:
            _log_once.report("following", f"{redis_client.describe_error(scope.redis_servers, error)}; waiting")
            stop.wait(1)


def _print(event: Event, *, as_json: bool) -> None:
    time = logs.iso_time(event.time / 1000)
    if as_json:
        parts = key_parts(event.key)
        print_json({"time": time, "cluster": event.cluster, "action": event.action, **parts}, one_line=True)
    else:
        say(f"{time}  {event.cluster}  {event.action}  {event.key}")
