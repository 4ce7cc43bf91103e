"""Words a message, and sends it through Apprise. A receiver's URL is a secret, so it is named by its place."""

import logging
import re
import socket
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Any

from bcs_sync.api.values import Address
from bcs_sync.errors import SyncError
from bcs_sync.logs import describe_fault, printable
from bcs_sync.model.findings import CHINESE, ENGLISH, Finding, Text, catalogue, redacted
from bcs_sync.notify.incidents import Message
from bcs_sync.settings.whole import Settings

# Apprise waits 4 s for an answer. A receiver that is only slow would then get the message again with each try.
_ANSWER_SECONDS = 30
_QUOTED_CHARACTERS = 250
_EXAMPLES_BYTES = 1400  # WeCom takes 2,048 in all
# Even in plain text, chats act on <at>, <@name>, @all and [words](link).
_MARKUP = re.compile(r"[<@](?=\S)|(?<=\])\(")
_FULL_WIDTH = 0xFEE0  # from a character of ASCII to its wide form, which no chat acts on


@dataclass
class Receiver:
    number: int
    url: str = field(repr=False)

    @property
    def id(self) -> str:
        return blake2b(self.url.encode(), digest_size=6).hexdigest()

    @property
    def name(self) -> str:
        return f"notify.urls[{self.number}] ({self.url.partition('://')[0]})"

    @cached_property
    def service(self) -> Any:
        """None if Apprise cannot use the URL."""
        import apprise  # noqa: PLC0415  (it takes 0.3 s and 27 MB)

        for name in ("apprise", "urllib3"):  # both quote URLs
            logging.getLogger(name).propagate = False
            logging.getLogger(name).handlers = [logging.NullHandler()]
        try:
            # For a deadline of its own, Apprise 2.5 sends on an executor's thread, for which a stopping worker waits.
            service = apprise.Apprise.instantiate(self.url, asset=apprise.AppriseAsset(service_timeout=0))
        except Exception:  # its parsers do not foresee every slip
            return None
        if service is not None and not re.search("[?&]rto=", self.url):
            service.socket_read_timeout = _ANSWER_SECONDS
        return service

    def send(self, message: Message, settings: Settings) -> None:
        """Raises SyncError, in words of our own: Apprise's may quote the URL."""
        import apprise  # noqa: PLC0415

        if self.service is None:
            raise SyncError(Finding("receiver-unusable"))
        title, body = worded(message, settings)
        try:
            result = apprise.Apprise(self.service).notify(body, title, message.kind, body_format="text")
        except Exception as fault:
            raise SyncError(describe_fault(fault)) from None
        if not result:
            code = re.search(r"\b(?:error|code)=(\d{1,6})\b", " ".join(each.message for each in result.logs()))
            raise SyncError(Finding("receiver-refused", number=code[1]) if code else Finding("receiver-silent"))

    def check(self, settings: Settings, *, sends: bool) -> str:
        if self.service is None:
            raise SyncError(Finding("receiver-unusable"))
        if not sends:
            return "Apprise can use it; `bcs-sync check --notify` sends a trial message"
        self.send(Message(Finding("notice-trial"), [], Finding("notice-trial-body"), kind="info"), settings)
        return "it took a trial message"


def receivers_of(settings: Settings) -> list[Receiver]:
    """A URL that is given twice counts once."""
    urls = [each.get_secret_value() for each in settings.notify.urls]
    return [Receiver(urls.index(url), url) for url in dict.fromkeys(urls)]


def worded(message: Message, settings: Settings) -> tuple[str, str]:
    """Its title and its body, as plain text."""
    language = catalogue(CHINESE if settings.notify.language == "zh" else ENGLISH)

    def line(text: Text) -> str:
        words = printable(language.word(redacted(text, _shortened)))
        return _MARKUP.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH), words)

    lines = [_fitting(line(each)) for each in message.examples]
    while len(lines) > 1 and len("".join(lines).encode()) > _EXAMPLES_BYTES:
        lines.pop()
    view = f"#/clusters/{message.cluster}" if message.cluster else ""
    link = language.word(Finding("notice-console", url=f"{_console(settings)}/sync{view}"))
    return line(message.title), "\n".join([*lines, line(message.footer), link])


def _shortened(quoted: str) -> str:
    return quoted if len(quoted) <= _QUOTED_CHARACTERS else f"{quoted[:_QUOTED_CHARACTERS]}…"


def _fitting(line: str) -> str:
    """A line that is too long by itself loses its middle, since its end has the next step."""
    if len(encoded := line.encode()) <= _EXAMPLES_BYTES:
        return line
    half = _EXAMPLES_BYTES // 2
    return "…".join(each.decode(errors="ignore") for each in (encoded[:half], encoded[-half:]))


def _console(settings: Settings) -> str:
    if url := settings.notify.console_url:
        return url.removesuffix("/sync")
    host, port = settings.flower.listen
    return f"http://{Address(socket.gethostname() if host in ('0.0.0.0', '::') else host, port)}"
