"""A marker in every secret place, looked for in everything that the fleet shows."""

import json

from bcs_sync.demo import samples
from tests.support.targets import answer
from tests.support.waiting import becomes, eventually

MARKER = "zq7marker"
LOGIN = ("ops", f"{MARKER}-flower")


def save_secrets(mesos, version):
    for kind in ("secret", "configmap"):
        value = samples.companions("shop", "web")[kind]
        mesos.save(f"{kind}/shop/web", value | {"datas": {"key": {"content": f"{MARKER}-{kind}-{version}"}}})
    group = samples.taskgroup("shop", "web", 0)
    group["Taskgroup"][0] |= {"Env": {"PLAIN": f"{MARKER}-env-{version}"}, "Arguments": [f"{MARKER}-{version}"]}
    mesos.save_taskgroup(group)
    return ["secret/shop/web", "configmap/shop/web", f"taskgroup/shop/{group['ID']}"]


def test_no_output_shows_a_secret(fleet):
    assert fleet.redis.ask(f"CONFIG SET requirepass {MARKER}-redis\r\n".encode()) == b"+OK\r\n"
    fleet.settings["redis"] = f"redis://:{MARKER}-redis@{fleet.redis.address}/0"
    fleet.settings["storage"]["token"] = f"{MARKER}-token"
    fleet.settings["flower"]["basic_auth"] = ":".join(LOGIN)
    fleet.settings["metrics"] = {"listen": fleet.metrics_port}
    store = fleet.storage.application
    fleet.storage.application = lambda each: store(
        each._replace(path=each.path.replace("/bcsapi/v4/storage", "/bcsstorage/v1"))
    )
    mesos = fleet.add_cluster(zookeeper_auth=f"user:{MARKER}-zookeeper")
    keys = save_secrets(mesos, 1)
    fleet.start("up")
    fleet.settle()
    assert MARKER in json.dumps(mesos.stored("secret"))

    def quote_it_all(request):
        body = request.body.decode()
        quoted = f"{request.headers['authorization']} {body[body.find(MARKER) - 20 :]}"
        return request.method == "PUT" and answer(result=False, code=1, message=quoted)

    fleet.storage.fault = quote_it_all
    save_secrets(mesos, 2)
    mesos.save("secret/shop/broken", f'{{"datas": "{MARKER}'.encode())
    eventually(lambda: fleet.problems().count("refused with code") == 3)
    commands = [["status"], ["diff"], ["diff", "--json"], ["failed"], ["retry"], ["reconcile"], ["events"], ["check"]]
    commands += [[name, key] for name in ("explain", "get") for key in (*keys, "secret/shop/broken")]
    commands.append(["bundle", "-"])
    runs = [fleet.run(*command, expect=None) for command in commands]
    shown = {" ".join(done.args[1:]): done.stdout + done.stderr for done in runs}
    assert [done.args[1:] for done in runs if not done.stdout] == [["get", "secret/shop/broken"]]
    assert "refused with code" in shown["bundle -"]
    assert 'datas.key.content: "(hidden)" -> "(hidden)"' in shown["diff"]
    becomes(lambda: len(fleet.flower("/api/workers?refresh=1", auth=LOGIN).json()), 3)
    workers = [f"/worker/{name}" for name in fleet.flower("/api/workers", auth=LOGIN).json()]
    routes = ["overview", "audit", "search?q=web", *(f"{each}?cluster={mesos.id}" for each in ("cluster", "diff"))]
    routes += [f"{each}?cluster={mesos.id}&key={key}" for each in ("explain", "timeline") for key in keys]
    console = ["/sync/state", *(f"/sync/api/{route}" for route in routes)]
    for path in (*console, "/api/tasks", "/api/workers", "/workers", "/broker", "/metrics", *workers):
        page = fleet.flower(path, auth=LOGIN)
        assert page.status_code == 200, path
        shown[path] = page.text
    shown |= {"metrics": fleet.metrics().text, "log": fleet.log()}
    assert {place: text[text.find(MARKER) - 99 :][:200] for place, text in shown.items() if MARKER in text} == {}
