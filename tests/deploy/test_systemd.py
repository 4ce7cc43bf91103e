import subprocess

import pytest

from tests.support import ROOT
from tests.support.fleet import BIN


@pytest.mark.parametrize("name", ["bcs-sync.service", "bcs-sync@.service"])
def test_systemd_finds_no_fault_in_the_unit(tmp_path, name):
    text = (ROOT / "deploy/systemd" / name).read_text()
    (unit := tmp_path / name.replace("@", "@watch")).write_text(text.replace("/opt/bcs-sync/bin", str(BIN)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    # A misspelt key is only a warning.
    assert (done.returncode, [line for line in done.stderr.splitlines() if "bcs-sync" in line]) == (0, [])
