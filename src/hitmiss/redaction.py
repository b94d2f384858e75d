"""Keeping passwords and signatures out of every message."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

_SECRET_NAMES = re.compile("SECRET|PASSWORD|TOKEN|ACCESS_KEY|ACCOUNT_KEY|SAS_KEY")
# A password runs from the colon after the user to the last @, whatever it holds. In running text,
# a colon before digits is a port's.
_IN_URL = re.compile(r"(://[^/:]*:)(.*)(@)", re.DOTALL)
_IN_TEXT = re.compile(r"(://[^/:\s]*:)(?!\d+(?:[/?\s\"']|$))(.*)(@)")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s=]*=\S*")
_KEYWORD = re.compile(r"(?i)\b((?:password|pwd) ?= ?)('[^']*'|[^\s&;]+)")


def masked(argument: str) -> str:
    """One argument, such as a URL, without its password or its signature."""
    return _masked_options(_IN_URL.sub(r"\1***\3", argument))


def redacted(text: str, urls: Iterable[str] = ()) -> str:
    """`text` without what looks like a credential, or any part of one that `urls` hold."""
    secrets = [x for name, x in os.environ.items() if _SECRET_NAMES.search(name) and len(x) > 7]
    for url in urls:
        text = text.replace(url, masked(url))
        secrets += re.findall(r"(?i)(?:sig|token|key|credential|password)[\w-]*=([^&]+)", url)
        for _, password, _ in _IN_URL.findall(url):
            # A driver that misreads the password gives pieces of it back, as a host or a port.
            secrets += [password, *re.split(r"[@/:?#\s]", password)]
    text = _masked_options(_IN_TEXT.sub(r"\1***\3", text))
    spellings = {spell(x) for x in secrets if x for spell in (str, quote, unquote)}
    for secret in sorted(spellings, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text


def _masked_options(text: str) -> str:
    return _KEYWORD.sub(r"\1***", _QUERY.sub(r"\1***", text))
