"""HTTPS, with certificates from the openssl command and Python's own TLS client."""

import contextlib
import http.client
import shutil
import signal
import socket
import ssl

import pytest
from harness import PATIENCE, ROCESNIFFD, SIMNIC, run


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")

    def openssl(*words):
        run("openssl", *words, cwd=folder)

    def issue(name, issuer=None, ca=False, days=2):
        (folder / "extensions").write_text("basicConstraints=critical,CA:true" if ca else "subjectAltName=IP:127.0.0.1")
        openssl("req", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", "request")
        signer = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else ["-key", f"{name}.key"]
        openssl("x509", "-req", "-in", "request", *signer, "-days", days, "-extfile", "extensions", "-out", f"{name}.pem")

    issue("root", ca=True)
    issue("team", "root", ca=True)
    for name, issuer in {"server": "team", "renewed": "root", "scraper": "team", "outsider": "root"}.items():
        issue(name, issuer)
    issue("expired", "root", days=-1)
    (folder / "chain.pem").write_text((folder / "server.pem").read_text() + (folder / "team.pem").read_text())
    openssl("pkey", "-in", "server.key", "-aes128", "-passout", "pass:secret", "-out", "locked.key")
    openssl("genpkey", "-algorithm", "ed25519", "-out", "ed25519.key")
    openssl("x509", "-in", "server.pem", "-outform", "der", "-out", "server.der")
    (folder / "cut.pem").write_text((folder / "chain.pem").read_text()[:-100])
    (folder / "empty").touch()
    return folder


def start(daemon, *flags):
    running = daemon("--no-files", *flags, sim=["--idle"], ready=False)
    return running, int(running.wait_for_log(r"https://127.0.0.1:(\d+)/metrics")[1])


def connect(port, pki, client=None):
    context = ssl.create_default_context(cafile=pki / "root.pem")
    if client:
        context.load_cert_chain(pki / f"{client}.pem", pki / f"{client}.key")
    return contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=PATIENCE))


def get(connection, path="/healthz"):
    connection.request("GET", path)
    return connection.getresponse().read().decode()


def served_name(port, pki):
    with connect(port, pki) as connection:
        get(connection)
        return connection.sock.getpeercert()["subject"][0][0][1]


def test_everything_is_served_over_https_and_nothing_in_the_clear(daemon, pki):
    _, port = start(daemon, "--tls-cert", pki / "chain.pem", "--tls-key", pki / "server.key")
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as plain:
        plain.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert b"HTTP" not in plain.makefile("rb").read()
    with connect(port, pki) as connection:
        assert "rocesniff_capture_up" in get(connection, "/metrics")
        assert len(get(connection, "/chart.min.js")) > 100_000
    old = run("openssl", "s_client", "-connect", f"127.0.0.1:{port}", "-tls1_1", "-cipher", "ALL:@SECLEVEL=0", input="", status=1)
    assert "alert protocol version" in old.stderr


def test_only_clients_of_the_named_ca_are_admitted(daemon, pki):
    _, port = start(daemon, "--tls-cert", pki / "chain.pem", "--tls-key", pki / "server.key", "--tls-client-ca", pki / "team.pem")
    for client, alert in [(None, "certificate required"), ("outsider", "unknown ca")]:
        with connect(port, pki, client) as connection, pytest.raises(ssl.SSLError, match=alert):
            get(connection)
    with connect(port, pki, "scraper") as connection:
        assert get(connection) == "ok\n"


@pytest.mark.parametrize("files, complaint", [
    ({"cert": "chain.pem"}, "needs both"),
    ({"client-ca": "root.pem"}, "needs both"),
    ({"cert": "absent.pem", "key": "server.key"}, "cannot read absent.pem: No such file"),
    ({"cert": "server.der", "key": "server.key"}, "server.der holds no usable certificate"),
    ({"cert": "cut.pem", "key": "server.key"}, "cut.pem holds no usable certificate"),
    ({"cert": "expired.pem", "key": "expired.key"}, "expired.pem expired at 20"),
    ({"cert": "chain.pem", "key": "chain.pem"}, "chain.pem holds no private key"),
    ({"cert": "chain.pem", "key": "renewed.key"}, "renewed.key is not the key of"),
    ({"cert": "chain.pem", "key": "ed25519.key"}, "ed25519.key is not the key of"),
    ({"cert": "chain.pem", "key": "locked.key"}, "locked.key has a passphrase"),
    ({"cert": "chain.pem", "key": "server.key", "client-ca": "empty"}, "empty holds no usable certificate"),
])  # fmt: skip
def test_a_bad_certificate_is_an_error_that_names_it(pki, files, complaint):
    flags = [f"--tls-{flag}={name}" for flag, name in files.items()]
    for how in (["--check-config"], ["--no-files", "--listen", "127.0.0.1:0", "--control", "off"]):
        assert complaint in run(SIMNIC, "--idle", "--", ROCESNIFFD, *flags, *how, cwd=pki, status=2).stderr


def test_one_file_saved_on_windows_may_hold_both(daemon, pki, tmp_path):
    both = tmp_path / "both.pem"
    both.write_text((pki / "renewed.key").read_text() + (pki / "renewed.pem").read_text(), "utf-8-sig", newline="\r\n")
    _, port = start(daemon, "--tls-cert", both, "--tls-key", both)
    assert served_name(port, pki) == "renewed"


def test_sighup_takes_a_new_certificate_but_not_half_of_one(daemon, pki, tmp_path):
    cert, key = shutil.copy(pki / "chain.pem", tmp_path), shutil.copy(pki / "server.key", tmp_path)
    running, port = start(daemon, "--tls-cert", cert, "--tls-key", key)
    shutil.copy(pki / "renewed.pem", cert)
    running.process.send_signal(signal.SIGHUP)
    running.wait_for_log("error: --tls-key: .* is not the key of")
    assert served_name(port, pki) == "server"
    shutil.copy(pki / "renewed.key", key)
    running.process.send_signal(signal.SIGHUP)
    running.wait_for_log("(?s)is not the key of.*HTTPS: the certificate expires")
    assert served_name(port, pki) == "renewed"


def test_a_reload_can_shut_a_connected_client_out_but_never_turns_https_off(daemon, pki, tmp_path):
    config = tmp_path / "tls.conf"
    https = f"tls-cert = {pki}/chain.pem\ntls-key = {pki}/server.key\n"
    config.write_text(https)
    running, port = start(daemon, "--config", config)
    with connect(port, pki) as connection:
        get(connection)
        config.write_text(https + f"tls-client-ca = {pki}/team.pem\n")
        running.process.send_signal(signal.SIGHUP)
        running.wait_for_log("reloaded")
        with pytest.raises((ssl.SSLError, ConnectionError)):
            get(connection)
            get(connection)
    config.write_text("")
    running.process.send_signal(signal.SIGHUP)
    running.wait_for_log("error: only a restart turns HTTPS on or off")
    with connect(port, pki, "scraper") as connection:
        assert get(connection) == "ok\n"
