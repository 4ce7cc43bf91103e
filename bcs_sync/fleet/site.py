"""What sources and targets are told of the settings, which they never see whole."""

from zoneinfo import ZoneInfo

from bcs_sync.api import Site
from bcs_sync.settings import Settings


def site_of(settings: Settings) -> Site:
    return Site(
        timezone=ZoneInfo(settings.timezone),
        bcs_zookeeper=settings.bcs_zookeeper,
        zookeeper_auth=settings.zookeeper_auth,
        zookeeper_tls=settings.zookeeper_tls,
        table=lambda name: getattr(settings, name, None),
    )
