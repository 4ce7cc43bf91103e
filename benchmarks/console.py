"""The console at 500 Kubernetes clusters, in Chromium against a real fleet. Exits 1 when a limit is missed."""

import argparse
import os
import shutil
import statistics
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from playwright.sync_api import sync_playwright

from bcs_sync.local.servers import free_port
from benchmarks.instant_storage import InstantStorage
from benchmarks.kubernetes.cluster import running_cluster
from benchmarks.rig import Up, clean_environment, report

LOAD, COST = "overview, first visit (ms)", "ten open pages add (% of a core)"
FROZEN, STOPPED = "frozen until the page is grey (s)", "stopped until the page is grey (s)"
LIMITS = {LOAD: 1000, COST: 8, FROZEN: 5, STOPPED: 5}
LOGIN = {"username": "ops", "password": "benchmark"}
PODS = 20
# The page's own clock, from the request until the element is there.
SHOWN = "selector => document.querySelector(selector) && performance.now()"


def load_time(browser, url, selector):
    """With an empty cache, and after the fleet has noticed that no page is open."""
    time.sleep(7)
    with closing(browser.new_page(http_credentials=LOGIN)) as page:
        page.goto(url, wait_until="commit")
        return page.wait_for_function(SHOWN, arg=selector).json_value()


def share_of_a_core(up, seconds):
    """Of Flower and Redis, since a page reaches nothing else."""
    processes = [*up.processes("flower"), *up.processes("redis-server")]
    before = sum(sum(each.cpu_times()[:2]) for each in processes)
    time.sleep(seconds)
    return (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / seconds * 100


def cost_of_pages(browser, up, urls, seconds):
    time.sleep(6)
    idle = share_of_a_core(up, seconds)
    with closing(browser.new_context(http_credentials=LOGIN)) as context:
        for url in urls:
            (page := context.new_page()).goto(url)
            page.wait_for_selector("#targets")
        return idle, share_of_a_core(up, seconds)


def seconds_until_grey(page, begin):
    page.wait_for_selector("main:not(.faded) #clusters", timeout=120_000)
    began = time.perf_counter()
    begin()
    page.wait_for_function(SHOWN, arg="main.faded")
    return time.perf_counter() - began


def measure(clusters, seconds, screenshot):
    clean_environment()
    with TemporaryDirectory() as name, ExitStack() as stack:
        (cluster := stack.enter_context(running_cluster(Path(name, "cluster")))).resize(PODS)
        source = {"source": "kubernetes", "kubeconfig": cluster.kubeconfig}
        tables = [{"id": f"BCS-K8S-{40001 + number}"} | source for number in range(clusters)]
        flower = {"listen": free_port(), "basic_auth": ":".join(LOGIN.values())}
        # Routine reconciliations would fall unevenly into the periods that are compared.
        settings = {"clusters": tables, "flower": flower, "reconcile_interval": 86_400}
        up = stack.enter_context(Up(Path(name), storage=InstantStorage(), **settings))
        up.command("wait", "--timeout", "900")

        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=program, args=["--no-proxy-server"]
        )
        home = f"http://127.0.0.1:{flower['listen']}/sync#/"
        of_clusters = [f"{home}clusters/{each['id']}" for each in tables[:3]]
        figures = {}
        for name, url, selector in (
            (LOAD, home, "#clusters tbody tr"),
            ("a cluster's page, first visit (ms)", of_clusters[0], "#kinds"),
            ("a search, first visit (ms)", f"{home}search?q=node-1", "#by-node"),
        ):
            figures[name] = statistics.median(load_time(browser, url, selector) for _ in range(5))
        figures["the machine's load average by then"] = os.getloadavg()[0]
        idle, busy = cost_of_pages(browser, up, [home] * 7 + of_clusters, seconds)
        figures |= {"Flower and Redis, no page open (% of a core)": idle, COST: busy - idle}

        (page := browser.new_page(http_credentials=LOGIN)).goto(home)
        page.wait_for_selector("#clusters")
        if screenshot:
            page.screenshot(path=screenshot, full_page=True)
        processes = up.processes()
        try:
            figures[FROZEN] = seconds_until_grey(page, lambda: [each.suspend() for each in processes])
        finally:
            for each in processes:
                with suppress(psutil.NoSuchProcess):
                    each.resume()
        return figures | {STOPPED: seconds_until_grey(page, up.process.terminate)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=60, help="over which CPU is measured")
    parser.add_argument("--screenshot", metavar="FILE", help="of the overview")
    arguments = parser.parse_args()
    sys.exit(report([measure(arguments.clusters, arguments.seconds, arguments.screenshot)], LIMITS))


if __name__ == "__main__":
    main()
