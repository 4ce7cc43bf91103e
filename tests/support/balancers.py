"""One address in front of several servers, which take turns."""

from itertools import cycle

from tests.faults.proxy import Proxy


class ConnectionBalancer(Proxy):
    """Each new connection goes to the next port."""

    def __init__(self, *ports):
        super().__init__(ports[0])
        self.lead_to(*ports)

    def lead_to(self, *ports):
        self._ports = cycle(ports)

    upstream_port = property(lambda self: next(self._ports), lambda self, _: None)
