"""The page at /sync, in a real Chromium. SCREENSHOT names a file for a picture of it."""

import json
import os
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from bcs_sync.demo import samples
from bcs_sync.net.server import Response, Server
from tests.support.targets import storage_refusal
from tests.support.waiting import becomes, eventually

CREDENTIALS = {"username": "ops", "password": "secret"}
VIEWER = {"username": "viewer", "password": "looks"}
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not installed"
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        expect.set_options(timeout=40_000)
        yield playwright.chromium.launch(executable_path=program, args=[offline, "--no-proxy-server"])


@pytest.fixture(scope="module")
def fleet(module_fleet):
    """Each test leaves it healthy."""
    fleet = module_fleet
    fleet.settings["flower"]["basic_auth"] = ":".join(CREDENTIALS.values())
    fleet.settings["flower"]["read_only_auth"] = ":".join(VIEWER.values())
    fleet.add_cluster().launch("shop", "web", 20)
    fleet.add_cluster().launch("game", "lobby", 45)
    fleet.start("up")
    fleet.settle()
    eventually(lambda: fleet.flower("/sync").status_code)
    return fleet


@pytest.fixture
def origin(fleet):
    return f"http://127.0.0.1:{fleet.flower_port}"


@pytest.fixture
def page(browser, origin):
    """Whatever a test does, the page must raise no error, show no alert, and ask no other site."""
    page = browser.new_page(http_credentials=CREDENTIALS, viewport={"width": 1280, "height": 720})
    asked, complaints = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else complaints.append(dialog))
    page.goto(f"{origin}/sync/")
    yield page
    page.close()
    assert complaints == []
    assert [url for url in asked if not url.startswith(origin)] == []


@pytest.fixture
def refused_service(fleet):
    mesos = fleet.clusters[1]
    fleet.storage.fault = lambda each: each.method == "PUT" and "/service/" in each.path and storage_refusal()
    mesos.save("service/game/lobby", samples.companions("game", "lobby")["service"])
    yield
    fleet.storage.fault = None
    mesos.delete("service/game/lobby")


@pytest.fixture
def held_deletions(fleet):
    mesos = fleet.clusters[0]
    for number in range(14):
        fleet.storage.put(mesos.id, "taskgroup", f"shop/{samples.taskgroup_id('shop', 'old', number)}", {})
    mesos.reconcile()


@pytest.mark.parametrize("path", ["/sync", "/sync/state", "/api/tasks"])
def test_nothing_is_served_without_a_login(fleet, path):
    assert fleet.flower(path).status_code == 401


def test_a_healthy_fleet_is_called_so_and_plotted(page):
    expect(page.locator("#health")).to_have_text("Healthy")
    expect(page.locator("#plot path")).to_have_count(2)


def test_a_refused_record_is_shown_with_its_reason(refused_service, page):
    expect(page.locator("#problems")).to_contain_text("service/game/lobby failed")
    expect(page.locator("#failed")).to_contain_text("refused with code")


def test_markup_in_a_name_stays_text(fleet, page):
    fleet.clusters[0].save(f"secret/shop/{MARKUP}", b"{")
    expect(page.locator("#failed")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    fleet.clusters[0].delete("secret")


def test_held_deletions_are_reviewed_and_approved(fleet, held_deletions, page):
    expect(page.locator("#held-count")).to_have_text("14")
    if file := os.getenv("SCREENSHOT"):
        page.screenshot(path=file, full_page=True)
    page.get_by_text("review 14").click()
    expect(page.locator("#held li")).to_have_count(14)
    page.get_by_role("button", name="Approve 14 deletions").click()
    becomes(lambda: len(fleet.clusters[0].stored()), 20)
    expect(page.locator("#health")).to_have_text("Healthy")


def test_a_target_is_paused_and_resumed(page):
    row = page.locator("#targets tbody tr").first
    for label, state in (("Pause", "paused"), ("Resume", "synced")):
        row.get_by_role("button", name=label).click()
        expect(row).to_contain_text(state)


def test_an_action_is_recorded_with_the_login_and_the_reason(fleet, page):
    page.get_by_label("Reason").fill(MARKUP)
    page.locator("#targets tbody tr").first.get_by_role("button", name="Retry").click()
    [entry] = eventually(lambda: json.loads(fleet.run("audit", "--action", "retry", "--json").stdout))
    assert (entry["actor"], entry["origin"], entry["reason"]) == ("ops", "page from 127.0.0.1", MARKUP)
    expect(page.get_by_label("Reason")).to_be_empty()


def test_the_read_only_login_sees_the_fleet_and_no_button(browser, origin):
    with closing(browser.new_page(http_credentials=VIEWER)) as page:
        page.goto(f"{origin}/sync")
        expect(page.locator("#targets tbody tr")).to_have_count(4)
        expect(page.get_by_text("This login can only look")).to_be_visible()
        expect(page.get_by_role("button")).to_have_count(0)


def test_a_form_on_another_site_cannot_use_the_browsers_login(fleet, browser, origin):
    page = browser.new_page(http_credentials=CREDENTIALS)
    page.goto(f"{origin}/sync/")
    form = f'<form method=post action="{origin}/api/task/async-apply/bcs.pause"><button>Go</button></form>'
    with closing(page), Server(lambda _: Response(b"")) as elsewhere:
        page.goto(elsewhere.url)
        page.evaluate("form => document.body.innerHTML = form", form)
        with page.expect_response("**/bcs.pause") as sent:
            page.get_by_role("button").click()
        assert sent.value.status == 403
    assert "paused" not in fleet.run("status", expect=None).stdout
