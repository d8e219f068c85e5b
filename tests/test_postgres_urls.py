"""A URL that `psql` takes connects, and one that demands more safety than there is does not."""

import socket

import pytest
from databases import Session
from servers import refusal, serve

from scripts import databases
from scripts.databases import PASSWORD

LOGIN = f"postgresql://postgres:{PASSWORD}@"
PLAIN = LOGIN + "127.0.0.1:{port}/postgres?"
WORKING = [
    PLAIN + "channel_binding=prefer&gssencmode=disable&sslcompression=0&sslsni=1&client_encoding=LATIN1",
    PLAIN + "keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=9000",
    PLAIN + "keepalives=0&connect_timeout=20&fallback_application_name=other&target_session_attrs=read-write",
    PLAIN + "options=-c%20search_path%3Dpublic%20-c%20work_mem%3D8MB&sslmode=require",
    PLAIN + "options=-c+search_path%3Dpublic+-c+work_mem%3D8MB&ssl=require",
    PLAIN + "sslmode=require&channel_binding=require&sslrootcert={certificate}",
    LOGIN + "127.0.0.1:{closed},127.0.0.1:{port}/postgres?load_balance_hosts=random",
    LOGIN + "127.0.0.1:{closed}/nothing?port={port}&dbname=postgres",
    LOGIN + "localhost:{port}/postgres?hostaddr=127.0.0.1",
    f"postgresql://127.0.0.1:{{port}}/postgres?user=postgres&password={PASSWORD}&application_name=etl@night",
    f"postgres+psycopg2:///postgres?host=127.0.0.1:{{port}}&user=postgres&password={PASSWORD}",
]
REFUSED = {
    PLAIN + "channel_binding=require": "channel_binding=require is met by checking the server's certificate",
    PLAIN + "sslrootcert=system": "not trusted",
    PLAIN + "gssencmode=require": "gssencmode",
    PLAIN + "require_auth=scram-sha-256": "require_auth",
}


@pytest.fixture(scope="module")
def connected(tmp_path_factory):
    """Its own state is behind such a URL too."""
    with databases.postgres("--fsync=off") as postgres, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        names = ("-subj", "/CN=db", "-addext", "subjectAltName=IP:127.0.0.1")
        files = ("-keyout", postgres.data / "server.key", "-out", postgres.data / "server.crt")
        postgres.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, *files)
        with Session(postgres.url()) as sql:
            sql("CREATE TABLE städte (id int)", "ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()")
        known = {"port": postgres.port, "closed": closed.getsockname()[1], "certificate": postgres.data / "server.crt"}
        urls = [url.format(**known) for url in [*WORKING, *REFUSED]]
        variables = {f"LIKEWISE_CONNECTIONS_C{at}_URL": url for at, url in enumerate(urls)}
        with serve(tmp_path_factory.mktemp("urls"), LIKEWISE_DATABASE=urls[0], **variables) as server:
            yield server


@pytest.mark.parametrize("at", range(len(WORKING)))
def test_it_connects(connected, at):
    source = {"connection": f"c{at}", "table": "städte", "sync": "triggers"}
    assert not connected.call("PUT", f"/v1/indexes/i{at}", {"key": "id", "columns": ["id"], "source": source})["stale"]


@pytest.mark.parametrize(("at", "cause"), list(enumerate(REFUSED.values(), len(WORKING))))
def test_what_cannot_be_honoured_is_named(connected, at, cause):
    detail = refusal(connected.get(f"/v1/connections/c{at}/tables"), 503)
    assert cause in detail and PASSWORD not in detail
