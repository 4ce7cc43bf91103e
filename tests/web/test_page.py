"""The page at /sync, in a real Chromium. SCREENSHOT names a file for a picture of it."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from bcs_sync.demo import samples
from bcs_sync.net.server import Response, Server
from tests.support.targets import storage_refusal
from tests.support.waiting import becomes

LOGIN = ("ops", "secret")
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not installed"
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program, args=[offline, "--no-proxy-server"])
        login = dict(zip(("username", "password"), LOGIN, strict=True))
        expect.set_options(timeout=40_000)
        yield browser.new_page(http_credentials=login, viewport={"width": 1280, "height": 720})


def test_an_operator_reviews_and_repairs_from_the_page(fleet, page):
    fleet.settings["flower"]["basic_auth"] = ":".join(LOGIN)
    mesos, other = fleet.add_cluster(), fleet.add_cluster()
    mesos.launch("shop", "web", 20)
    other.launch("game", "lobby", 45)
    for number in range(14):
        fleet.storage.put(mesos.id, "taskgroup", f"shop/{samples.taskgroup_id('shop', 'old', number)}", {})
    fleet.start("up")
    becomes(lambda: [fleet.flower(path).status_code for path in ("/sync", "/sync/state", "/api/tasks")], [401] * 3)
    origin, asked, complaints = f"http://127.0.0.1:{fleet.flower_port}", [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else complaints.append(dialog))
    page.goto(f"{origin}/sync/")

    fleet.storage.fault = lambda each: each.method == "PUT" and "/service/" in each.path and storage_refusal()
    other.save("service/game/lobby", samples.companions("game", "lobby")["service"])
    expect(page.locator("#problems")).to_contain_text("service/game/lobby failed")
    expect(page.locator("#failed")).to_contain_text("refused with code")
    expect(page.locator("#held-count")).to_have_text("14")
    expect(page.locator("#plot path")).to_have_count(2)
    if file := os.getenv("SCREENSHOT"):
        page.screenshot(path=file, full_page=True)
    mesos.save(f"secret/shop/{MARKUP}", b"{")
    expect(page.locator("#failed")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    mesos.delete("secret")
    fleet.storage.fault = None

    page.get_by_text("review 14").click()
    expect(page.locator("#held li")).to_have_count(14)
    page.get_by_role("button", name="Approve 14 deletions").click()
    becomes(lambda: len(mesos.stored()), 20)
    row = page.locator("#targets tbody tr").first
    for label, state in (("Pause", "paused"), ("Resume", "synced")):
        row.get_by_role("button", name=label).click()
        expect(row).to_contain_text(state)
    expect(page.locator("#health")).to_have_text("Healthy")
    assert complaints == []
    assert [url for url in asked if not url.startswith(origin)] == []

    # A form on another site, sent by a browser that has the login.
    form = f'<form method=post action="{origin}/api/task/async-apply/bcs.pause"><button>Go</button></form>'
    with Server(lambda _: Response(b"")) as elsewhere:
        page.goto(elsewhere.url)
        page.evaluate("form => document.body.innerHTML = form", form)
        with page.expect_response("**/bcs.pause") as sent:
            page.get_by_role("button").click()
    assert sent.value.status == 403
    assert "paused" not in fleet.run("status").stdout
