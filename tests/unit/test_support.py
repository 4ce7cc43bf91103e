"""What the other tests rely on."""

import subprocess
import sys

import pytest

from tests.support import ROOT


def test_a_unit_test_cannot_start_a_server(tmp_path):
    (server := tmp_path / "redis-server").touch(mode=0o700)
    with pytest.raises(pytest.fail.Exception, match="move it out of tests/unit"):
        subprocess.Popen([server])


def test_every_module_that_the_fork_server_preloads_exists():
    # The fork server would hide an ImportError, and the suite would only be slower.
    assert subprocess.run([sys.executable, "-c", "import tests.support.warm"], cwd=ROOT).returncode == 0
