"""An authority, a server certificate for 127.0.0.1, and a client certificate with an encrypted key."""

import ssl

import trustme
from cryptography.hazmat.primitives import serialization as pem

PASSWORD = "hunter2"


class Certificates:
    def __init__(self, folder, server_name="127.0.0.1"):
        folder.mkdir()
        self.authority = trustme.CA()
        self.server = self.authority.issue_cert(server_name)
        client = self.authority.issue_cert("127.0.0.1")
        key = pem.load_pem_private_key(client.private_key_pem.bytes(), None)
        server_key = pem.load_pem_private_key(self.server.private_key_pem.bytes(), None)
        # Go reads only the traditional form, and Java only PKCS 8.
        encryption = pem.BestAvailableEncryption(PASSWORD.encode())
        contents = {
            "ca_file": self.authority.cert_pem.bytes(),
            "cert_file": client.cert_chain_pems[0].bytes(),
            "key_file": key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.TraditionalOpenSSL, encryption),
            "server": server_key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
            + self.server.cert_chain_pems[0].bytes(),
        }
        for name, content in contents.items():
            (folder / name).write_bytes(content)
        self.server_file = folder / "server"
        self.table = {name: str(folder / name) for name in contents if name != "server"} | {"key_password": PASSWORD}

    def server_context(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.verify_mode = ssl.CERT_REQUIRED
        self.server.configure_cert(context)
        self.authority.configure_trust(context)
        return context
