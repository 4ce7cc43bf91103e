"""`flower`."""

import logging

from tornado.ioloop import PeriodicCallback

from bcs_sync import heap
from bcs_sync.fleet import liveness
from bcs_sync.fleet.resolving import resolve
from bcs_sync.net.server import naming_port_errors
from bcs_sync.report.scope import LiveScope, Scope
from bcs_sync.settings import state_dir
from bcs_sync.settings.whole import Settings
from bcs_sync.web.page import routes
from workers.celery import app
from workers.runtime import flower as runtime
from workers.runtime.command import configure_logging

_log = logging.getLogger(__name__)


def flower(settings: Settings) -> None:
    heap.keep_small()
    configure_logging(app, "flower", settings.log_format)
    runtime.configure(settings)
    runtime.follow_settings()
    routes.install(LiveScope(Scope(resolve(settings))))
    PeriodicCallback(lambda: liveness.touch(settings.liveness_dir, "flower"), 2000).start()
    listen = settings.flower.listen
    login = settings.state_dir / state_dir.FLOWER_LOGIN
    is_generated = not (settings.flower.basic_auth or settings.flower.logins_file)
    _log.info("serving http://%s/sync%s", listen, f"; the login is in {login}" if is_generated else "")
    with naming_port_errors("flower.listen", listen):
        runtime.run(app)
