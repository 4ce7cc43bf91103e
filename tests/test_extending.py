import re
import shutil
from pathlib import Path

from tests.support.waiting import becomes

ROOT = Path(__file__).parent.parent


def test_the_example_target_is_one_module_and_one_line(fleet):
    module, line = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    copy = fleet.folder / "copy"
    for package in ("bcs_sync", "workers"):
        shutil.copytree(ROOT / package, copy / package)
    (copy / "workers/_targets/folder.py").write_text(module)
    parts = copy / "bcs_sync/_parts.py"
    parts.write_text(parts.read_text().replace("TARGETS = {\n", f"TARGETS = {{\n{line.strip()}\n"))

    fleet.forks, mesos = False, fleet.add_cluster()
    (folder := fleet.folder / "out" / mesos.id).mkdir(parents=True)
    (folder / "service%2Fshop%2Fsurplus").write_text("{}")
    mesos.save("service/shop/web", {"spec": {}})
    fleet.settings |= {"storage": None, "cmdb": None, "folder": {"path": "out"}}
    fleet.start("up", PYTHONPATH=str(copy))
    becomes(lambda: [file.name for file in folder.iterdir()], ["service%2Fshop%2Fweb"])
    assert "folder: in sync" in fleet.run("explain", "service/shop/web", PYTHONPATH=str(copy)).stdout
