"""The certificates and tokens that are about to end: those of the settings, and those that the sources name."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import SecretStr

from bcs_sync.api.tls import Tls
from bcs_sync.model.findings import Finding, Text
from bcs_sync.net.expiry import Expiry, end_of_authorities, end_of_chain, end_of_token, expiring, is_expiry
from bcs_sync.report.observe import Observation
from bcs_sync.settings.idle import tables_in
from bcs_sync.settings.whole import Settings


def expiry_notes(seen: Observation) -> list[Text]:
    of_sources = (problem for each in seen.clusters for problem in each.source.problems)
    return [*expiring_in(seen.scope.settings), *filter(is_expiry, of_sources)]


def expiring_in(settings: Settings) -> list[Finding]:
    return expiring(_expiries(settings))


def _expiries(settings: Settings) -> Iterator[Expiry]:
    files = set()  # hundreds of clusters may name one
    for place, table in tables_in(settings):
        if isinstance(token := getattr(table, "token", None), SecretStr):
            yield Expiry(f"{place}.token", "", end_of_token(token.get_secret_value()))
        if not isinstance(table, Tls):
            continue
        authorities = table.ca_file if table.verify else None
        for key, path, end_of in (
            ("cert_file", table.cert_file, end_of_chain),
            ("ca_file", authorities, end_of_authorities),
        ):
            if path and (key, path) not in files:
                files.add((key, path))
                with suppress(OSError):  # the settings are refused for that
                    yield Expiry(f"{place}.{key}", str(path), end_of(path.read_bytes()))
