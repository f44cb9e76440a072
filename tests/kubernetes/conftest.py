import os
import secrets
import socket
import subprocess

import pytest
import yaml
from harness import ROOT, run, wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def self_signed(folder, name):
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", "-addext",
        "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key)  # fmt: skip
    return cert, key


@pytest.fixture(scope="session")
def chart():
    return run(ROOT / "tools/package", "chart").stdout.strip()


@pytest.fixture(scope="session")
def buildah(tmp_path_factory):
    """Its environment: storage of its own, and no need for a runtime, cgroups or overlay mounts."""
    folder = tmp_path_factory.mktemp("containers")
    (folder / "storage.conf").write_text(f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/root"\nrunroot = "{folder}/run"\n')
    environment = os.environ | {"CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"), "BUILDAH_ISOLATION": "chroot"}
    yield environment
    run("buildah", "rm", "--all", env=environment)
    run("buildah", "rmi", "--all", "--force", env=environment)


@pytest.fixture(scope="session")
def container(buildah):
    """A container of the archive that `tools/package image` writes."""

    def call(*words):
        return run(*words, env=buildah, timeout=1800).stdout.strip()

    if "ROCESNIFF_BASE" not in buildah:
        debian = ROOT / "build-package/debian-root"
        if not (debian / "usr/bin/apt-get").exists() or (debian / "debootstrap").exists():
            call("debootstrap", "--variant=minbase", "bookworm", debian)
            call("chroot", debian, "apt-get", "clean")
        base = call("buildah", "from", "scratch")
        call("buildah", "add", base, debian, "/")
        buildah["ROCESNIFF_BASE"] = "localhost/debian-root"
        call("buildah", "commit", "--rm", base, buildah["ROCESNIFF_BASE"])
    archive = call(ROOT / "tools/package", "image")
    call("buildah", "rmi", "--all", "--force")
    return call("buildah", "from", f"oci-archive:{archive}")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """etcd and kube-apiserver on loopback. Gives the environment for helm and kubectl."""
    folder = tmp_path_factory.mktemp("cluster")
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), secrets.token_hex()
    cert, key = self_signed(folder, "apiserver")
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "config").touch(0o600)
    (folder / "config").write_text(yaml.dump({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(cert)}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
    }))  # fmt: skip
    commands = [
        ["etcd", "--unsafe-no-fsync", f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
         f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"],
        ["kube-apiserver", f"--etcd-servers={clients}", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
         f"--secure-port={port}", f"--tls-cert-file={cert}", f"--tls-private-key-file={key}", "--token-auth-file=tokens",
         "--authorization-mode=RBAC", "--endpoint-reconciler-type=none", "--allow-privileged", "--service-account-issuer=test",
         f"--service-account-key-file={cert}", f"--service-account-signing-key-file={key}", "--service-cluster-ip-range=192.0.2.0/24"],
    ]  # fmt: skip
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "config")}
    servers = []
    try:
        with open(folder / "log", "wb") as log:
            for command in commands:
                servers.append(subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log))
        wait_for(lambda: "serving securely" in (folder / "log").read_text().lower(), f"the API server (see {folder}/log)", 300)
        wait_for(lambda: run("kubectl", "get", "--raw", "/readyz", env=environment, status=None).stdout == "ok", "readiness", 300)
        yield environment
    finally:
        for server in servers:
            server.kill()
            server.wait()
