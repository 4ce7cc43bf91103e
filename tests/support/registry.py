"""Registers in ZooKeeper the way upstream's services do."""

import json
import secrets

from bcs_sync.demo.scheduler import SchedulerStandIn

BASE = "/bcs/services/endpoints"
UPSTREAM = {"ip": "192.0.2.9", "hostname": "old-host", "version": "Version  :1.21.1\nTag      :v1.21.1\n", "pid": 1}


class Registry(SchedulerStandIn):
    def register(self, service, info=UPSTREAM):
        path = f"{BASE}/{service}/_c_{secrets.token_hex(16)}-{info.get('ip')}"
        return self.client.create(path, json.dumps(info).encode(), ephemeral=True, sequence=True, makepath=True)

    def members(self, service):
        """Each one's node and value, the leader first."""
        path = f"{BASE}/{service}"
        names = self.client.get_children(path) if self.client.exists(path) else []
        ordered = sorted((name for name in names if name.startswith("_c_")), key=lambda name: name[-10:])
        return [(name, json.loads(self.client.get(f"{path}/{name}")[0])) for name in ordered]
