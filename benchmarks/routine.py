"""Brings on the round of snapshots and plans that a fleet otherwise spreads over `reconcile_interval`."""

import time

from bcs_sync.fleet.broker import Sender
from bcs_sync.fleet.roster import current_fleet
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.ledger.scripts import prefix_of
from bcs_sync.settings.loading import load_settings


def routine_round(up):
    """Returns when every cluster and target has had its plan."""
    fleet = current_fleet(load_settings(up.folder / "bcs-sync.toml"))
    servers = fleet.redis_servers
    client, sender = redis_client.connect(servers), Sender(servers, lambda: fleet)
    for view, asked_at in [(view := LedgerView(servers, each), view.request_snapshot()) for each in fleet.readers]:
        while not view.source().is_read_since(asked_at):
            time.sleep(0.1)
    states = {pair: f"{prefix_of(pair[0])}{pair[1]}:state" for pair in fleet.routes}
    for pair, state in states.items():
        client.hdel(state, "planned_at")  # or the plan would be skipped as too soon
        sender.wake_planner(*pair)
    for state in states.values():
        while not client.hexists(state, "planned_at"):
            time.sleep(0.1)
