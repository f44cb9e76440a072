from pathlib import Path

import pytest
from harness import Daemon, run


@pytest.fixture
def daemon(tmp_path):
    """Starts daemons, each in a folder of its own unless `folder` says otherwise, and ends those left running."""
    started = []

    def start(*flags, folder=None, **options):
        started.append(Daemon(folder or tmp_path / f"d{len(started)}", *flags, **options))
        return started[-1]

    yield start
    for each in started:
        each.kill()
        assert "Sanitizer" not in each.log, each.log


@pytest.fixture(scope="module")
def bad_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "bad_disk.so"
    run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("bad_disk.c"))
    return library
