"""What sources and targets are told of the settings, which they never see whole."""

from zoneinfo import ZoneInfo

from bcs_sync.api import Site
from bcs_sync.settings import Settings

# No source or target is made from these keys of the settings.
NOT_OF_A_CLIENT = {"clusters", "include", "defaults", "guard", "reconcile_interval", "flower", "show_fields"}


def site_of(settings: Settings) -> Site:
    return Site(
        timezone=ZoneInfo(settings.timezone),
        bcs_zookeeper=settings.bcs_zookeeper,
        zookeeper_auth=settings.zookeeper_auth,
        zookeeper_tls=settings.zookeeper_tls,
        table=lambda name: getattr(settings, name, None),
    )


def basis_of_clients(settings: Settings) -> list[object]:
    """All that a client of a target may be made from, besides its cluster."""
    return [value for key, value in settings if key not in NOT_OF_A_CLIENT]
