"""What a test may start. That follows from its folder and its fixtures.

A test in `tests/unit/` starts no server. Any other may start Redis. For another server or tool, it must use the fixture
`beyond_redis`, directly or through a fixture, or carry the mark of that name. `./scripts/test redis` leaves those out.
"""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import ROOT

BEYOND_REDIS = "beyond_redis"


def is_unit(item):
    return item.path.is_relative_to(ROOT / "tests/unit")


def _is_always_there(program):
    """Python, the shell of a kubeconfig's exec plugin, and the commands that pip has installed."""
    path = Path(program)
    if path.parent == Path(sys.executable).parent:
        with path.open("rb") as file:
            return program == sys.executable or file.read(2) == b"#!"
    return path.name == "sh"


@contextmanager
def kept_to_its_tier(item):
    """Holds in every run, so that the whole suite shows that the smaller ones need no more than they install."""
    start = subprocess.Popen.__init__

    def start_if_allowed(process, args, *more, **options):
        program = shutil.which(args[0])
        if program and not _is_always_there(program):
            name = Path(program).name
            if is_unit(item):
                pytest.fail(f"this test starts {name}; move it out of tests/unit")
            if name != "redis-server":
                pytest.fail(f"this test starts {name}; give it, or the fixture that does, the fixture {BEYOND_REDIS}")
        start(process, args, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        if is_unit(item) or not item.get_closest_marker(BEYOND_REDIS):
            patch.setattr(subprocess.Popen, "__init__", start_if_allowed)
            patch.setenv("ZOOKEEPER_CLASSPATH", os.devnull)  # the demo starts it from another process
        yield
