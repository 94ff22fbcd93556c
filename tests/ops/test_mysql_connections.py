from dataclasses import replace
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.core.errors import BadInput, Retry, Stop
from relay.core.redact import redact
from relay.mysql import database as database_module
from relay.mysql.database import Database


@pytest.fixture
def secured(make_db, tls_mysql):
    return make_db(server=tls_mysql)


def cipher(url):
    with Database.from_url(url).connect() as session:
        return session.row("SHOW STATUS LIKE 'Ssl_cipher'")[1]


@pytest.mark.parametrize("extra", ["", "&ssl_mode=REQUIRED", "&ssl-mode=PREFERRED", "&ssl=true"])
def test_a_ca_in_the_url_is_always_verified(secured, certificates, extra):
    assert cipher(f"{secured.url}?ssl_ca={certificates.ca}{extra}")
    with pytest.raises(Stop, match="certificate that is not trusted"):
        cipher(f"{secured.url}?ssl_ca={certificates.other_ca}{extra}")


def test_the_host_name_is_verified_unless_that_is_turned_off(secured, certificates):
    url = f"{secured.url.replace('127.0.0.1', 'localhost')}?ssl_ca={certificates.ca}"
    with pytest.raises(Stop, match="not trusted: Hostname mismatch"):
        cipher(url)
    assert cipher(f"{url}&ssl_mode=VERIFY_CA")
    assert cipher(f"{url}&ssl_check_hostname=false")


@pytest.mark.parametrize("query", ["ssl_verify_cert=true", "ssl_verify_identity=1", "ssl_mode=VERIFY_CA"])
def test_verifying_without_a_ca_trusts_only_the_systems(secured, query):
    with pytest.raises(Stop, match="not trusted"):
        cipher(f"{secured.url}?{query}")


def test_a_client_certificate_logs_in_and_a_forged_one_does_not(secured, certificates):
    url = secured.user(f"SELECT ON {secured.name}.*", require="X509")
    assert cipher(f"{url}?ssl_cert={certificates.cert}&ssl_key={certificates.key}")
    with pytest.raises(Stop, match="Access denied"):
        cipher(url)
    # The server's hang-up can overtake its alert, and then looks like an outage.
    with pytest.raises((Stop, Retry), match="client certificate"):
        cipher(f"{url}?ssl_cert={certificates.forged}")


def test_plain_text_is_named_as_the_cause_where_the_server_forbids_it(secured):
    assert cipher(secured.url)
    with pytest.raises(Stop, match="accepts only TLS"):
        cipher(f"{secured.url}?ssl_disabled=true")


def test_a_remote_host_never_falls_back_to_plain_text(own_mysql, make_db, monkeypatch):
    url = make_db(server=own_mysql(options={"tls_version": ""})).url
    assert cipher(url) == ""

    monkeypatch.setattr(database_module, "is_loopback", lambda host: False)

    with pytest.raises(Stop, match="does not offer TLS"):
        cipher(url)
    assert cipher(f"{url}?ssl_mode=disabled") == ""


@pytest.mark.parametrize(
    ("host", "local"),
    [("localhost", True), ("127.0.0.2", True), ("[::1]", True), ("localhost.invalid", False), ("db", False)],
)
def test_only_a_loopback_spelling_counts_as_local(host, local):
    assert Database.from_url(f"mysql://u@{host}/d").is_local is local


@pytest.mark.parametrize(
    "query",
    [
        "ssl_crl=x",
        "tls_versions=TLSv1.3",
        "read_default_file=my.cnf",
        "ssl_mode=sometimes",
        "ssl=maybe",
        "ssl_ca=a&ssl-ca=b",
        "ssl_ca=a&ssl_disabled=true",
        "ssl_ca=a&ssl_verify_cert=false",
        "ssl_mode=disabled&ssl_verify_identity=true",
        "ssl_key=a",
        "ssl_ca=",
        "ssl_ca=&charset=utf8",
        "ssl_ca=/no/such/file",
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_refused(query):
    with pytest.raises(BadInput):
        Database.from_url(f"mysql://u@localhost/d?{query}").driver_arguments()


def test_options_give_the_ca_and_a_password_file_as_windows_saves_it(secured, certificates, relay, tmp_path):
    url = secured.user(f"ALL ON {secured.name}.*", password="sécret @/ password")
    bare = f"mysql://{Database.from_url(url).user}@127.0.0.1:{secured.server.port}/{secured.name}"
    (tmp_path / "password").write_bytes("\ufeffsécret @/ password\r\n".encode())
    relay.env |= {"RELAY_DB": bare, "RELAY_DB_PASSWORD_FILE": str(tmp_path / "password")}

    wrong = relay.run("migrate", "--db-ca", certificates.other_ca)
    relay.ok("migrate", "--db-ca", certificates.ca)

    assert wrong.code == 1
    assert "certificate that is not trusted" in wrong.stderr
    assert "outbox" in secured.column("SHOW TABLES")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_password_is_read_back_and_never_shown(tail):
    password = f"s3cr3t{tail}"
    url = f"mysql://u:{quote(password, safe='')}@localhost/d"

    database = Database.from_url(url)

    assert database.password == password
    assert "s3cr3t" not in f"{database} {replace(database)!r} {redact(url)}"
