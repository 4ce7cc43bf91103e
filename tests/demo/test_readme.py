"""The output that the READMEs show is what the demo prints. After a change, paste the new output into both."""

import re
import shlex
from contextlib import closing

import pytest

from tests.support import ROOT
from tests.support.fleet import environment
from tests.support.forked import Forked
from tests.support.waiting import becomes, eventually

# What differs from one look to the next. The clusters that change do so without end, so their sizes vary.
VARYING = {
    r"\d{4}-\d\d-\d\dT[\d:]+Z": "TIME",
    r"\b\d+ (s|min)\b": "DURATION",
    r"digest [0-9a-f]{8}": "DIGEST",
    r"--reviewed [0-9a-f]{12}": "FINGERPRINT",
    r"\d+ objects": "OBJECTS",
    r"(?m)^((?:BCS-K8S-4000[12] |BCS-MESOS-10001 )?(?:storage|cmdb)) \d+": r"\1 RECORDS",
}


def steady(output):
    """Without the width of columns, nor the places where a terminal would wrap a line."""
    text = re.sub(r" +", " ", output.replace("\n    ", " "))
    for pattern, name in VARYING.items():
        text = re.sub(pattern, name, text)
    return text.splitlines()


class Demo:
    def __init__(self, folder):
        self._folder = folder
        self._process = self._start(["demo"], "demo")

    def _start(self, arguments, name, **variables):
        outputs = {stream: self._folder / f"{name}.{stream}" for stream in ("stdout", "stderr")}
        for file in outputs.values():
            file.write_text("")
        return Forked(arguments, cwd=self._folder, env=environment(COLUMNS="100", LINES="24", **variables), **outputs)

    def settings(self):
        """As its invitation names them."""
        assert self._process.poll() is None, (self._folder / "demo.stderr").read_text()
        found = re.search(r"export BCS_SYNC_CONFIG=(.+)\n", (self._folder / "demo.stdout").read_text())
        return found and shlex.split(found[1])[0]

    def output_of(self, arguments):
        self._start(shlex.split(arguments), "command", BCS_SYNC_CONFIG=self.settings()).wait(60)
        return "".join((self._folder / f"command.{stream}").read_text() for stream in ("stdout", "stderr"))

    def close(self):
        self._process.terminate()
        self._process.wait(60)


@pytest.fixture(scope="module")
def demo(tmp_path_factory, beyond_redis):
    with closing(Demo(tmp_path_factory.mktemp("demo"))) as demo:
        eventually(demo.settings, timeout=120)
        yield demo


@pytest.mark.parametrize("command", ["status", "diff", "explain"])
@pytest.mark.parametrize("page", ["README.md", "README.zh-CN.md"])
def test_the_demo_prints_what_the_readme_shows(demo, page, command):
    block = rf"```console\n\$ bcs-sync ({command}.*?)\n(.*?)```"
    ((arguments, shown),) = re.findall(block, (ROOT / page).read_text(), flags=re.DOTALL)
    becomes(lambda: steady(demo.output_of(arguments)), steady(shown))
