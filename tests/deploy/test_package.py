import os
import subprocess
import sys

from tests.support import ROOT
from tests.support.fleet import environment

PACKAGES = ("bcs_sync", "watcher", "workers", "console")


def test_the_demo_passes_from_a_wheel_outside_the_checkout(tmp_path):
    def run(*command, **variables):
        done = subprocess.run(command, cwd=tmp_path, env=environment(**variables), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pip = (sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation")
    run(*pip, "--target", "site", str(ROOT))
    site = {"PYTHONPATH": os.fspath(tmp_path / "site")}
    modules = ", ".join([*PACKAGES, "celeryconfig"])
    places = f"import {modules}; print(*(module.__file__ for module in ({modules})))"
    files = run(sys.executable, "-c", places, **site, BCS_SYNC_REDIS="redis://127.0.0.1").split()
    assert all(file.startswith(site["PYTHONPATH"]) for file in files)
    # The demo must not obey the operator's own settings.
    assert "In sync" in run("site/bin/bcs-sync", "demo", "--once", **site, BCS_SYNC_CLUSTERS__0__DRY_RUN="true")
