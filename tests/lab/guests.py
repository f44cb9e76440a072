"""Two QEMU guests with Debian's kernel, Soft-RoCE and systemd, joined by a switch and to nothing else."""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import run, wait_for

HERE = Path(__file__).resolve().parent
ADDRESSES = {"a": "10.77.1.1", "b": "10.77.1.2"}
BOOT_MODULES = ["virtio_pci", "virtio_console", "virtio_net", "9pnet_virtio", "9p", "overlay"]
QEMU = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-m", "1024"]
# Emulation on a busy machine is very slow.
PATIENCE = 600


class Image:
    """The kernel and the initramfs. The kernel is unpacked once and kept; nothing is installed."""

    def __init__(self, work):
        self.work = work
        root = work / "kernel"
        if not root.is_dir():
            self._unpack_kernel(root)
        self.kernel = next(root.glob("boot/vmlinuz-*"))
        self.modules = root / "lib/modules"
        self.initramfs = self._make_initramfs(root)
        self.accelerator = ["-accel", "kvm", "-cpu", "host"] if self._kvm_works() else ["-accel", "tcg", "-cpu", "qemu64"]

    def _unpack_kernel(self, root):
        depends = run("apt-cache", "depends", "linux-image-amd64").stdout
        package = re.search(r"Depends: (linux-image-\S+)", depends)[1]
        run("apt-get", "download", package, cwd=self.work, timeout=PATIENCE)
        archive = next(self.work.glob(f"{package}_*.deb"))
        unpacked = root.with_suffix(".part")
        run("dpkg", "--extract", archive, unpacked, timeout=PATIENCE)
        archive.unlink()
        if not (unpacked / "lib").exists():
            (unpacked / "lib").symlink_to("usr/lib")
        run("/sbin/depmod", "--basedir", unpacked, next((unpacked / "lib/modules").iterdir()).name, timeout=PATIENCE)
        unpacked.rename(root)

    def _make_initramfs(self, root):
        tree = self.work / "initramfs"
        shutil.rmtree(tree, ignore_errors=True)
        (tree / "bin").mkdir(parents=True)
        (tree / "modules").mkdir()
        shutil.copy(shutil.which("busybox"), tree / "bin")
        shutil.copy(HERE / "guest-init.sh", tree / "init")
        shutil.copy(HERE / "guest-agent.sh", tree / "agent")
        version = next(self.modules.iterdir()).name
        needs = run("/sbin/modprobe", "-d", root, "-S", version, "--show-depends", "-a", *BOOT_MODULES).stdout
        in_order = [Path(shutil.copy(path, tree / "modules")) for path in dict.fromkeys(re.findall(r"insmod (\S+)", needs))]
        (tree / "modules/order").write_text("".join(f"{module.name}\n" for module in in_order))
        archive = self.work / "initramfs.cpio"
        names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
        run("cpio", "--quiet", "-o", "-H", "newc", "-O", archive, input=names, cwd=tree)
        return archive

    def _kvm_works(self):
        """Inside a virtual machine /dev/kvm may open and yet run nothing, so see a kernel get as far as needing a root."""
        try:
            trial = ["-accel", "kvm", "-cpu", "host", "-kernel", self.kernel, "-append", "console=ttyS0 panic=-1"]
            result = run(*QEMU, *trial, "-serial", "stdio", stdin=subprocess.DEVNULL, status=None, timeout=8)
        except subprocess.TimeoutExpired:
            return False
        return "Unable to mount root" in result.stdout


class Job:
    """A bash script running in a guest."""

    def __init__(self, guest, path):
        self._guest = guest
        self._path = path

    def _read(self, suffix):
        path = self._path.with_suffix(suffix)
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def stdout(self):
        return self._read(".out")

    @property
    def stderr(self):
        return self._read(".err")

    def wait_for_message(self, pattern):
        def said():
            ended = self._read(".status")
            match = re.search(pattern, self.stderr)
            assert match or not ended, f"{self._path.read_text()} ended without saying {pattern}:\n{self.stderr}"
            return match

        self._guest.wait_for(said, pattern)
        return self

    def wait(self, status=0):
        found = int(self._guest.wait_for(lambda: self._read(".status"), self._path.read_text()))
        assert status in (None, found), f"{self._path.read_text()} gave {found}:\n{self.stdout}{self.stderr}"
        return self.stdout

    def stop(self, signal="INT", status=0):
        group = int(self._guest.wait_for(lambda: self._read(".pid"), "the job to start"))
        self._guest.run(f"kill -{signal} -- -{group}", status=None)
        return self.wait(status)


class Guest:
    """`share` is /lab in the guest, and its working folder. All else that the guest writes goes with it."""

    def __init__(self, name, image, share, wire):
        self.name = name
        self.address = ADDRESSES[name]
        self.share = share
        self._numbers = itertools.count()
        self._console = image.work / f"{name}.console"
        read_only = "security_model=none,readonly=on,multidevs=remap"
        self._qemu = subprocess.Popen(
            [
                *QEMU, *image.accelerator, "-kernel", image.kernel, "-initrd", image.initramfs,
                "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests net.ifnames=0 "
                f"lab_guest={name} lab_address={self.address}",
                "-serial", f"file:{self._console}",
                "-virtfs", f"local,path=/,mount_tag=host,{read_only}",
                "-virtfs", f"local,path={image.modules},mount_tag=modules,{read_only}",
                "-virtfs", f"local,path={share},mount_tag=share,security_model=none",
                "-device", "virtio-serial-pci", "-chardev", "stdio,id=jobs", "-device", "virtserialport,chardev=jobs",
                "-netdev", f"socket,id=wire,fd={wire.fileno()}",
                "-device", f"virtio-net-pci,netdev=wire,mac=52:54:00:00:01:0{name},romfile=",
            ],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, pass_fds=[wire.fileno()],
        )
        wire.close()

    def wait_for(self, condition, what):
        def while_running():
            assert self._qemu.poll() is None, f"guest {self.name} has stopped: see {self._console}"
            return condition()

        return wait_for(while_running, f"{what} in guest {self.name}", PATIENCE)

    def wait_until_booted(self):
        self.wait_for((self.share / f"ready.{self.name}").exists, "the agent")

    def start(self, script):
        path = self.share / "jobs" / f"{self.name}{next(self._numbers)}"
        path.write_text(script + "\n")
        os.write(self._qemu.stdin.fileno(), f"{path.name}\n".encode())
        return Job(self, path)

    def run(self, script, status=0):
        return self.start(script).wait(status)

    def until(self, test):
        self.run(f"until {test}; do sleep 0.3; done")

    def power_off(self):
        self._qemu.kill()
        self._qemu.wait()
        self._qemu.stdin.close()
