"""A receiver of notifications, as Apprise's json:// reaches it."""

import threading

from bcs_sync.net.server import Response, Server

SECRET = "receiver-marker"


class Webhook:
    def __init__(self):
        self.status, self.requests, self.messages = 200, 0, []
        self.answers = threading.Event()
        self.answers.set()
        self._server = Server(self._answer)
        self.address = self._server.url.removeprefix("http://")
        self.url = f"json://ops:{SECRET}@{self.address}/{SECRET}"

    def _answer(self, request):
        self.requests += 1
        self.answers.wait(60)
        if self.status == 200:
            self.messages.append(request.json())
        return Response(request.path.encode(), self.status)

    def titles(self):
        return [each["title"] for each in self.messages]

    def close(self):
        self.answers.set()
        self._server.server_close()
