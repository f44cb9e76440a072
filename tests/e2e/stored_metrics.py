"""A real Prometheus that holds samples made up by a test."""

import contextlib
import json
import re
import subprocess
from collections import defaultdict

from harness import run, wait_for


class History:
    def __init__(self):
        self.series = defaultdict(list)

    def add(self, name, host, samples, **labels):
        """`samples` are (seconds since 1970, value)."""
        labels = {"instance": f"gpu{host:02}.example.com:9791", "job": "rocesniff"} | labels
        self.series[name + "{" + ",".join(f"{key}={json.dumps(text)}" for key, text in labels.items()) + "}"] += samples

    @contextlib.contextmanager
    def served(self, folder):
        """Gives Prometheus's URL."""
        with open(folder / "history", "w") as out:
            for name, samples in sorted(self.series.items()):
                out.writelines(f"{name} {value} {when}\n" for when, value in sorted(samples))
            out.write("# EOF\n")
        run("promtool", "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=54h", folder / "history", folder / "data", timeout=600)
        (folder / "history").unlink()
        (folder / "empty.yml").write_text("")
        flags = [f"--config.file={folder}/empty.yml", f"--storage.tsdb.path={folder}/data", "--web.listen-address=127.0.0.1:0"]
        with open(folder / "log", "w") as log, subprocess.Popen(["prometheus", *flags], stderr=log) as process:
            try:
                wait_for(lambda: "ready to receive web requests" in (folder / "log").read_text(), "Prometheus")
                yield "http://" + re.search(r'"Listening on" address=(\S+)', (folder / "log").read_text())[1]
            finally:
                process.kill()
