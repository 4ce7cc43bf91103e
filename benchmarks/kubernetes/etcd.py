"""An etcd that takes thousands of writes a second. Its JSON gateway would cost more than the programs measured."""

import pycurl

from tests.support.servers import Etcd


class BulkEtcd(Etcd):
    def __init__(self, folder):
        super().__init__(folder)
        self._multi, self._handles = pycurl.CurlMulti(), []

    def command(self):
        return [*super().command(), f"--quota-backend-bytes={8 << 30}", "--unsafe-no-fsync"]

    def put_all(self, requests):
        """All at once. No transaction, since Kubernetes needs each change to have a revision of its own."""
        self._handles += [self._new_handle() for _ in range(len(requests) - len(self._handles))]
        for handle, request in zip(self._handles, requests, strict=False):
            handle.setopt(pycurl.POSTFIELDS, request)
            self._multi.add_handle(handle)
        while self._multi.perform()[1]:
            self._multi.select(0.01)
        _, ended, failed = self._multi.info_read()
        assert len(ended) == len(requests), failed
        for handle in ended:
            assert handle.getinfo(pycurl.SIZE_DOWNLOAD_T), "etcd refused a write"
            self._multi.remove_handle(handle)

    def _new_handle(self):
        handle = pycurl.Curl()
        handle.setopt(pycurl.URL, f"{self.url}/etcdserverpb.KV/Put")
        handle.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE)
        handle.setopt(pycurl.PIPEWAIT, True)
        handle.setopt(pycurl.HTTPHEADER, ["Content-Type: application/grpc", "TE: trailers"])
        handle.setopt(pycurl.WRITEFUNCTION, len)
        handle.setopt(pycurl.TIMEOUT, 60)
        return handle


def put_request(key, value):
    """A PutRequest in gRPC's frame."""
    message = b"\x0a" + _varint(len(key)) + key + b"\x12" + _varint(len(value)) + value
    return b"\0" + len(message).to_bytes(4, "big") + message


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
