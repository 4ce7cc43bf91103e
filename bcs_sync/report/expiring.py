"""The certificates and tokens of the settings that are about to end. A source notes its own."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import SecretStr

from bcs_sync.api.table import Table, TokenTable
from bcs_sync.api.tls import Tls
from bcs_sync.model.findings import Finding
from bcs_sync.net.expiry import Expiry, end_of_authorities, end_of_chain, end_of_token, expiring
from bcs_sync.settings.idle import tables_in
from bcs_sync.settings.whole import Settings, once_for_settings


def expiring_in(settings: Settings) -> list[Finding]:
    return expiring(_expiries(settings))


@once_for_settings
def _tables_with_credentials(settings: Settings) -> list[tuple[str, Table]]:
    return [
        (place, each) for place, each in tables_in(settings) if isinstance(each, Tls) or getattr(each, "token", None)
    ]


def _expiries(settings: Settings) -> Iterator[Expiry]:
    files = set()  # hundreds of clusters may name one
    for place, table in _tables_with_credentials(settings):
        if isinstance(token := getattr(table, "token", None), SecretStr):
            file = table.token_file if isinstance(table, TokenTable) else None
            yield Expiry(f"{place}.token", str(file or ""), end_of_token(token.get_secret_value(), file))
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
