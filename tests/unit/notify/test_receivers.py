import logging
import subprocess
import sys
from dataclasses import replace

import pytest
from pydantic import ValidationError

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding, text_of
from bcs_sync.notify.incidents import Message
from bcs_sync.notify.receivers import receivers_of, worded
from bcs_sync.report.bundle import MaskedSettings
from bcs_sync.settings.idle import idle_settings
from bcs_sync.settings.whole import Settings
from tests.support import ROOT
from tests.support.receiver import SECRET
from tests.support.waiting import eventually


def message(error="refused", examples=1):
    problem = Finding("target-down.unlisted", "A", "cmdb", error=error)
    title = Finding("notice-begun", what=Finding("target-down"))
    return Message(title, [problem] * examples, Finding("notice-since", time="then"), "A")


def send(url, sent, **table):
    [receiver] = receivers_of(settings := Settings(notify={"urls": [url], **table}))
    receiver.send(sent, settings)


@pytest.mark.parametrize(("language", "title"), [("en", "bcs-sync: target down"), ("zh-CN", "目标不可用")])
def test_a_message_arrives_in_its_language_with_the_next_step_and_the_link(webhook, language, title):
    send(webhook.url, message(), language=language)
    [arrived] = webhook.messages
    assert title in arrived["title"]
    assert "`bcs-sync check`" in arrived["message"]
    assert arrived["message"].endswith("http://127.0.0.1:5555/sync#/clusters/A")


@pytest.mark.parametrize("url", ["https://ops.example.com/bcs", "https://ops.example.com/bcs/sync/"])
def test_the_consoles_address_may_be_given_with_or_without_its_page(url):
    _, body = worded(message(), Settings(notify={"console_url": url}))
    assert body.endswith(" https://ops.example.com/bcs/sync#/clusters/A")


def test_users_text_mentions_nobody_and_forges_no_link_or_line():
    _, body = worded(message('<at user_id="all"> <!here> @all [a](b)\nConsole: c'), Settings())
    assert '\uff1cat user_id="all"> \uff1c!here> \uff20all [a]\uff08b)\\nConsole: c' in body


def test_long_errors_leave_room_in_wecom_for_the_next_step_and_the_link():
    title, body = worded(message("长" * 5000, examples=6), Settings(notify={"language": "zh"}))
    assert len(f"{title}\r\n{body}".encode()) < 2048
    assert "`bcs-sync check`" in body


def test_a_long_reason_leaves_room_in_wecom_for_the_next_step_and_the_link():
    values = {"count": 12, "kind": "Pod", "reason": "长" * 5000, "approval": "run `bcs-sync reconcile`"}
    long = replace(message(), examples=[Finding("deletions-held.kind", "A", "cmdb", **values)])
    title, body = worded(long, Settings(notify={"language": "zh"}))
    assert len(f"{title}\r\n{body}".encode()) < 2048
    assert "`bcs-sync reconcile`" in body


def test_a_refusal_gives_its_number_and_neither_it_nor_the_log_has_the_url(webhook, caplog):
    webhook.status = 503
    with caplog.at_level(logging.DEBUG), pytest.raises(SyncError) as raised:
        send(webhook.url, message())
    assert text_of(raised.value) == Finding("receiver-refused", number="503")
    assert SECRET not in caplog.text


def test_a_receiver_that_hangs_does_not_keep_the_process_from_ending(webhook):
    webhook.answers.clear()
    program = f"""
import sys, threading
from tests.unit.notify.test_receivers import message, send
threading.Thread(target=send, args=("{webhook.url}?rto=600", message()), daemon=True).start()
sys.stdin.read()"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, cwd=ROOT) as process:
        eventually(lambda: webhook.requests)
        process.stdin.close()
        assert process.wait(20) == 0


@pytest.mark.parametrize("url", [f"nosuch://127.0.0.1/{SECRET}", "json://"])
def test_a_url_that_apprise_cannot_use_is_refused(url):
    with pytest.raises(SyncError) as raised:
        send(url, message())
    assert text_of(raised.value).code == "receiver-unusable"


def test_a_file_of_urls_may_have_comments_commas_and_windows_line_ends(tmp_path):
    urls = ["json://127.0.0.1/a", "mailto://127.0.0.1?to=a@b.test,c@b.test", "json://127.0.0.1/b"]
    (tmp_path / "urls").write_text(f"\ufeff# on call\r\n{urls[0]}, {urls[1]},\r\n\r\n {urls[2]}\r\n{urls[0]}")
    assert [each.url for each in receivers_of(Settings(notify={"urls_file": str(tmp_path / "urls")}))] == urls


def test_a_bare_key_is_refused_by_its_place_and_not_repeated():
    with pytest.raises(ValidationError, match=r"notify\.urls\.0") as raised:
        Settings(notify={"urls": [SECRET]})
    assert SECRET not in str(raised.value)


def test_the_bundle_hides_the_urls():
    masked = MaskedSettings(Settings(notify={"urls": [url := f"json://127.0.0.1/{SECRET}"]}))
    assert (masked.json, masked.hidden) == ({"notify": {"urls": "(hidden)"}}, {url})


def test_a_table_without_urls_is_named_as_idle():
    assert [each.values["place"] for each in idle_settings(Settings(notify={"after": 5}))] == ["notify"]
