import ssl

from bcs_sync.api.tls import Tls


def test_a_table_without_files_is_checked_without_reading_the_systems_authorities(monkeypatch):
    reads = []
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda context: reads.append(context))
    table = Tls()
    assert reads == []
    assert reads == [table.ssl_context()]
