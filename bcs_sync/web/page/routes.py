"""Adds the page's routes to Flower's."""

from importlib.resources import files
from mimetypes import guess_type

from flower.views import BaseHandler
from tornado.ioloop import IOLoop
from tornado.web import authenticated

from bcs_sync.report.scope import LiveScope
from bcs_sync.web.page.state import PageState
from workers.runtime.flower import add_route
from workers.runtime.flower_logins import is_read_only

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def install(scope: LiveScope) -> None:
    state = PageState(scope)
    state.start_sampling()
    add_route(r"/sync(?:/(page\.js|page\.css|state)?)?", type("Page", (_Page,), {"state": state}))


class _Page(BaseHandler):  # type: ignore[misc]
    state: PageState

    @authenticated
    async def get(self, part: str | None) -> None:
        self.set_header("Content-Security-Policy", _POLICY)
        self.set_header("Cache-Control", "no-store")
        if part == "state":
            read_only = is_read_only(self)
            self.write(await IOLoop.current().run_in_executor(None, self.state.read) | {"read_only": read_only})
        elif self.request.path.endswith("/"):
            self.redirect("../sync")  # its links are relative, so that it also works under a prefix
        else:
            name = part or "page.html"
            self.set_header("Content-Type", f"{guess_type(name)[0]}; charset=utf-8")
            self.write(files(__package__).joinpath(name).read_bytes())
