"""What the tests of the page and of the terminal views share."""

import contextlib
import shutil
import subprocess

from made_captures import conversation, timed, write_pcap

# The kernel keeps 15 bytes of a command.
MARKUP_NAME = "<img src=x onerror=alert(1)>"
ESCAPE_NAME = "\x1b[2Jevil\x07"


@contextlib.contextmanager
def process_named(folder, name):
    (folder / name).symlink_to(shutil.which("sleep"))
    with subprocess.Popen([folder / name, "infinity"]) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def three_connections(folder, *owners):
    """simnic's options for connections from QPs 0x101 to 0x103, owned by these PIDs. The second loses two packets."""
    frames = timed(conversation(1, 300), conversation(2, 100, lose=[20, 60]), conversation(3, 200))
    owned = [word for n, pid in enumerate(owners, 1) for word in ("--owner", f"{0x100 + n}:{0x200 + n}:{pid}")]
    return ["--replay", write_pcap(folder / "three.pcap", frames), "--local", "192.0.2.1", *owned]
