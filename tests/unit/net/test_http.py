"""What every client gets from `Servers`: deadlines, limits, and the server's own words."""

import gzip
import socket
import socketserver
import threading
import time
from contextlib import ExitStack, suppress
from itertools import chain, islice, repeat

import orjson
import pytest

from bcs_sync.api.errors import NoAnswer
from bcs_sync.api.gate import WriteGate
from bcs_sync.net.http import BadStatus, Call, Servers, TooLarge
from bcs_sync.net.server import Response, Server
from bcs_sync.systems.storage.stream import ChangeStream

CHANGE = b'{"type": 1, "value": {"name": "web"}}'


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda application: stack.enter_context(Server(application)).url


@pytest.fixture
def serve_bytes():
    """Answers with the chunks that a function makes of the request's bytes."""

    def start(answer):
        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    for chunk in answer(self.request.recv(1 << 16)):
                        self.request.sendall(chunk)
                    self.request.shutdown(socket.SHUT_WR)

        server = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_address[1]}"

    with ExitStack() as stack:
        yield start


def read(url, *, servers=None, **options):
    client = Servers(lambda: [url], **{"timeout": 10} | (servers or {}))
    return client.call("GET", "/list", None, unwrap=dict, is_read=True, **options)


def trickle(start, drop=b"0"):
    yield start
    while True:
        time.sleep(0.01)
        yield drop


@pytest.mark.parametrize(
    "start",
    [
        b"HTTP/1.1 200 OK\r\nX-Slow: ",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    ],
)
def test_an_answer_that_trickles_for_ever_is_given_up(serve_bytes, start):
    with pytest.raises(NoAnswer, match="did not answer within"):
        read(serve_bytes(lambda _: trickle(start)), timeout=0.15)


def test_an_answer_that_keeps_coming_outlasts_the_timeout(serve):
    url = serve(lambda _: Response(islice(trickle(b"0"), 70)))
    assert read(url, timeout=0.5, decode=lambda content: {"length": len(content)}) == {"length": 70}


def test_a_stream_outlasts_the_deadline_of_a_call(serve):
    url = serve(lambda _: Response(chain(islice(trickle(b" ", b" "), 70), [CHANGE])))
    assert list(ChangeStream(Servers(lambda: [url], timeout=0.15), "/")) == [{"name": "web"}]


def test_a_redirect_is_not_followed(serve):
    elsewhere = serve(lambda _: Response(b"{}"))
    url = serve(lambda _: Response(b"", 307, {"Location": elsewhere}))
    with pytest.raises(BadStatus, match="307"):
        read(url)
    with pytest.raises(BadStatus, match="307"):
        ChangeStream(Servers(lambda: [url], timeout=10), "/")


def test_proxy_variables_are_ignored(serve, monkeypatch):
    monkeypatch.setenv("http_proxy", serve(lambda _: Response(b"", 500)))
    monkeypatch.setenv("no_proxy", "")
    url = serve(lambda _: Response(CHANGE))
    assert read(url)["value"] == {"name": "web"}
    assert list(ChangeStream(Servers(lambda: [url], timeout=10), "/")) == [{"name": "web"}]


@pytest.mark.parametrize(
    "response",
    [
        Response(repeat(b" " * 9999)),
        Response(b" " * (2 << 20)),
        Response(gzip.compress(b" " * (9 << 20)), headers={"Content-Encoding": "gzip"}),
    ],
    ids=["endless", "announced", "compressed"],
)
def test_an_answer_past_the_limit_is_refused(serve, response):
    with pytest.raises(TooLarge, match="more than 1 MiB"):
        read(serve(lambda _: response), max_bytes=1 << 20)


def test_an_answer_past_the_limit_is_not_asked_of_the_next_server(serve):
    urls = [serve(lambda _: Response(b" " * 999)), serve(lambda _: Response(b"{}"))]
    with pytest.raises(TooLarge):
        Servers(lambda: urls, timeout=10).call("GET", "/list", None, unwrap=dict, is_read=True, max_bytes=99)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'{"error": "no space", "code": 8}', "no space"),
        (b'{"bk_error_msg": "no such route", "data": "private"}', "no such route"),
        (b"two\r\nlines\x1b[2J\n", "two lines[2J"),
        (b"<html>Internal Server Error</html>", ""),
        (b"x" * 295 + b"the-token", "x" * 295 + "(hidd..."),
    ],
)
def test_a_refusal_carries_the_words_of_the_server(serve, body, message):
    with pytest.raises(BadStatus) as caught:
        read(serve(lambda _: Response(body, 500)), servers={"headers": {"Authorization": "Bearer the-token"}})
    assert caught.value.message == message
    assert str(caught.value).endswith(message or "HTTP 500")


def test_a_header_goes_out_in_utf_8(serve_bytes):
    url = serve_bytes(lambda request: [b"HTTP/1.0 200 OK\r\n\r\n", request])
    sent = read(url, servers={"headers": {"User": "运维"}}, decode=lambda content: {"text": content.decode()})
    assert "User: 运维\r\n" in sent["text"]


def test_a_url_goes_out_in_ascii():
    assert Call("GET", "/list").to("http://例子.test/a b").url == "http://xn--fsqu00a.test/a%20b/list"


def test_clients_that_share_connections_each_send_their_own_token(serve):
    url = serve(lambda request: Response(orjson.dumps(request.headers)))

    def token_sent(token):
        servers = Servers(lambda: [url], timeout=10, headers={"Authorization": token})
        [written] = servers.write_all({1: Call("PUT", "/", {})}, WriteGate(1), unwrap=dict).values()
        return written.value["authorization"], read(url, servers={"headers": {"Authorization": token}})["authorization"]

    assert [token_sent(each) for each in "aba"] == [("a", "a"), ("b", "b"), ("a", "a")]
