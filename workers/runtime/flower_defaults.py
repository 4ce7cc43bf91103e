"""Flower's defaults, set so that it never runs without a login, however it is started."""

from bcs_sync.settings import Settings, state_dir


def configure(settings: Settings) -> None:
    # Only Flower's process needs Tornado.
    from flower import app
    from flower.options import options

    from workers.runtime.flower_events import Events

    app.Events = Events
    options.address, options.port = settings.flower.listen
    options.basic_auth = [state_dir.flower_login(settings)]
    # Its default of 100,000 remembered tasks takes hundreds of megabytes.
    options.max_tasks = 2000
    options.purge_offline_workers = 300
