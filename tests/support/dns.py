"""A real CoreDNS, run from the Corefile that we ship."""

from pathlib import Path

import dns.exception
import dns.message
import dns.query
import dns.rdatatype

from tests.support.servers import RealServer

COREFILE = Path(__file__).parents[2] / "deploy/Corefile"


class CoreDns(RealServer):
    def __init__(self, folder, etcd):
        super().__init__(folder)
        text = COREFILE.read_text().replace(":1053", f":{self.port}").replace("http://127.0.0.1:2379", etcd.url)
        (folder / "Corefile").write_text(text)

    def command(self):
        return ["coredns", "-conf", str(self.folder / "Corefile")]

    def is_ready(self):
        try:
            return self.answers("none.none.svc.0.bcs.com") == []
        except (OSError, dns.exception.DNSException):
            return False

    def answers(self, name, kind="A"):
        reply = dns.query.tcp(dns.message.make_query(name, kind), "127.0.0.1", timeout=10, port=self.port)
        records = [each for group in reply.answer if group.rdtype == dns.rdatatype.from_text(kind) for each in group]
        return sorted({f"{each.port} {each.target}".lower() if kind == "SRV" else each.to_text() for each in records})


def endpoint(namespace, name, addresses, *, pod="{name}-{index}"):
    port = {"name": "http", "protocol": "TCP", "containerPort": 8080}
    entries = [
        {
            "networkMode": "USER",
            "containerIP": address,
            "ports": [port],
            "targetRef": {"name": pod.format(name=name, index=index)},
        }
        for index, address in enumerate(addresses)
    ]
    return {"metadata": {"namespace": namespace, "name": name}, "eps": entries}
