"""The image on simnic, started as the chart's pod describes it: its commands, users, capabilities, volumes and probes."""

import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
from pathlib import Path

import pytest
import yaml
from conftest import free_port, self_signed
from harness import PATIENCE, http_get, run, wait_for


class Pod:
    """Does the kubelet's part with `buildah run`."""

    def __init__(self, buildah, container, chart, folder, *values):
        self.buildah, self.container, self.folder, self.port = buildah, container, folder, free_port()
        rendered = run("helm", "template", chart, "--set", ",".join([f"port={self.port}", *values])).stdout
        self.spec = yaml.safe_load(rendered)["spec"]["template"]["spec"]
        [self.daemon] = self.spec["containers"]
        for volume in self.spec["volumes"]:
            (folder / volume["name"]).mkdir()
            (folder / volume["name"]).chmod(0o777 if "emptyDir" in volume else 0o755)

    def command(self, container, words):
        security = self.spec["securityContext"] | container["securityContext"]
        assert security["capabilities"]["drop"] == ["ALL"] and not security["allowPrivilegeEscalation"]
        bounding = ",".join(["-all", *(f"+{name.lower()}" for name in security["capabilities"]["add"])])
        volumes = [f"--volume={self.folder / mount['name']}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"
                   for mount in container["volumeMounts"]]  # fmt: skip
        return ["buildah", "run", "--user=0", "--cap-add=CAP_NET_RAW,CAP_IPC_LOCK", *volumes, self.container, "--",
                "setpriv", f"--reuid={security['runAsUser']}", f"--regid={security['runAsGroup']}", "--clear-groups",
                "--inh-caps=-all", f"--bounding-set={bounding}", "--no-new-privs",
                *(word.replace("$(NODE_IP)", "127.0.0.1") for word in words)]  # fmt: skip

    def execute(self, *words, **options):
        return run(*self.command(self.daemon, words), env=self.buildah, **options).stdout

    def log(self):
        return [json.loads(line) for line in (self.folder / "log").read_text().split("\n")[:-1]]

    @contextlib.contextmanager
    def running(self, *card):
        for step in self.spec["initContainers"]:
            run(*self.command(step, step["command"]), env=self.buildah)
        *wrappers, program = self.daemon["command"]
        words = [*wrappers, "simnic", *card, "--", program, *self.daemon["args"]]
        with open(self.folder / "log", "wb") as log:
            process = subprocess.Popen(self.command(self.daemon, words), env=self.buildah, stdin=subprocess.DEVNULL, stderr=log)
        try:
            wait_for(lambda: process.poll() is not None or "metrics: " in (self.folder / "log").read_text(), "the daemon")
            assert process.poll() is None, (self.folder / "log").read_text()
            pid = json.loads(self.execute("rocesniff", "status", "--json"))["pid"]
            try:
                yield pid
            finally:
                os.kill(pid, signal.SIGTERM)
            assert process.wait(PATIENCE) == 0
        finally:
            process.terminate()
            process.wait(PATIENCE)


@pytest.fixture
def pod(buildah, container, chart, tmp_path):
    return lambda *values: Pod(buildah, container, chart, tmp_path, *values)


def test_it_captures_without_root_and_its_incidents_outlive_it(pod):
    node = pod()
    with node.running("--scenario", "peer_silent") as pid:
        status = dict(re.findall(r"(\w+):\s+(\S+)", Path(f"/proc/{pid}/status").read_text()))
        net_raw_and_ipc_lock = 1 << 13 | 1 << 14
        assert (status["Uid"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("9791", "1", net_raw_and_ipc_lock)
        assert http_get(f"http://127.0.0.1:{node.port}{node.daemon['livenessProbe']['httpGet']['path']}") == "ok\n"
        wait_for(lambda: any(line.get("kind") == "peer_silent" for line in node.log()), "the finding")
        wait_for(lambda: list(node.folder.glob("captures/incidents/*.json")), "the incident")
    with node.running("--idle"):
        assert "peer_silent" in node.execute("rocesniff", "incidents")
    assert "mlx5_0" in node.execute("with-capabilities", "simnic", "--", "rocesniff", "doctor")


def test_it_writes_only_to_its_volumes(pod):
    node = pod()
    root = Path(run("buildah", "mount", node.container, env=node.buildah).stdout.strip())
    with node.running():
        node.execute("rocesniff", "snapshot")
    assert not [path for path in root.rglob("*") if path.lstat().st_uid == 9791 and not path.is_dir()]


def test_client_certificates_leave_the_probe_working_and_a_renewal_needs_no_restart(pod, tmp_path_factory):
    node = pod("tls.secret=server", "tls.clientCaSecret=clients")
    first, renewed, client = (self_signed(tmp_path_factory.mktemp("pki"), name) for name in ("first", "renewed", "client"))

    def mount_secrets(server):
        for source, name in zip([*server, client[0]], ["tls.crt", "tls.key", "ca.crt"]):
            shutil.copyfile(source, node.folder / "tls" / name)

    def serves(server):
        context = ssl.create_default_context(cafile=server[0])
        context.load_cert_chain(*client)
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", node.port, context=context)) as connection:
            with contextlib.suppress(ssl.SSLCertVerificationError):
                connection.request("GET", "/metrics")
                return b"rocesniff_capture_up" in connection.getresponse().read()

    mount_secrets(first)
    probe = node.daemon["livenessProbe"]["exec"]["command"]
    with node.running("--idle"):
        node.execute(*probe)
        assert serves(first) and not serves(renewed)
        mount_secrets(renewed)
        wait_for(lambda: serves(renewed), "the new certificate")
    node.execute(*probe, status=1)


def test_its_own_command_runs_with_a_runtimes_default_capabilities(buildah, container):
    config = json.loads(run("buildah", "inspect", container, env=buildah).stdout)["OCIv1"]["config"]
    words = [*config["Entrypoint"], "simnic", "--load", "--", *config["Cmd"], "--listen=off", "--count=1000", "--summary=-"]
    summary = run("buildah", "run", "--cap-add=CAP_NET_RAW", container, "--", *words, env=buildah).stdout
    assert json.loads(summary)["totals"]["packets"] == 1000
