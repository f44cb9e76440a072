"""Owners of QPs, named from a cgroup and the kubelet's folders as a node has them."""

import os

import pytest
from harness import needs_root, wait_for

UID = "2c48913c-b29f-11e7-9350-020968147796"
IN_POD = f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{UID.replace('-', '_')}.slice/cri-containerd-9b.scope"


@needs_root
@pytest.mark.parametrize("cgroup, expected, ending", [
    (IN_POD, {"pod": UID, "pod_namespace": "ml", "pod_name": "trainer-0", "cgroup": None}, "] pod ml/trainer-0"),
    ("/system.slice/backup.service", {"pod": None, "pod_name": None, "cgroup": "/system.slice/backup.service"}, "]"),
], ids=["pod", "service"])  # fmt: skip
def test_a_process_is_named_by_its_pod_or_else_its_cgroup(daemon, tmp_path, cgroup, expected, ending):
    (tmp_path / "cgroup").write_text(f"0::{cgroup}\n")
    (tmp_path / "log/containers").mkdir(parents=True)
    (tmp_path / "log/containers/trainer-0_ml_main-9b.log").symlink_to(f"/var/log/pods/ml_trainer-0_{UID}/main/0.log")
    mounts = f'mount --bind "$0/log" /var/log && mount --bind "$0/cgroup" /proc/{os.getpid()}/cgroup && exec "$@"'
    running = daemon("--no-files", sim=["--owner", f"0x100:0x1100:{os.getpid()}"], wrapper=["unshare", "--mount", "sh", "-c", mounts, tmp_path])
    [process] = wait_for(lambda: [each["process"] for each in running.api("connections")["connections"] if each["process"]])
    assert expected.items() <= process.items() and process["name"].endswith(ending)
