import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from guests import Guest, Image
from harness import ROOT
from service import Service
from switch import Switch

WORK = ROOT / "build-lab"


@pytest.fixture(scope="session")
def lab():
    """Guests a and b and the switch, with the package installed in b."""
    share = WORK / "share"
    shutil.rmtree(share, ignore_errors=True)
    (share / "jobs").mkdir(parents=True)
    shutil.copy(Path(os.environ["ROCESNIFF_DEB"]), share / "rocesniff.deb")
    image = Image(WORK)
    switch = Switch()
    with ExitStack() as running:
        guests = {}
        for name, wire in switch.guest_ends.items():
            guests[name] = Guest(name, image, share, wire)
            running.callback(guests[name].power_off)
        for guest in guests.values():
            guest.wait_until_booted()
        # Both would number their QPs alike, which hides any mix-up of the two ends.
        guests["a"].run("for _ in 1 2 3; do ibv_rc_pingpong -g 1 -n 1 127.0.0.1 || true; done")
        guests["b"].run("dpkg --no-triggers --install rocesniff.deb")
        yield SimpleNamespace(**guests, switch=switch, share=share)


@pytest.fixture
def service(lab):
    """The packaged service in guest b, freshly started on eth0."""
    service = Service(lab.b)
    service.restart_with()
    return service
