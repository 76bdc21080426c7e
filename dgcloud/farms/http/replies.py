"""Reads what a farm sends back, which its specification only loosely describes."""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

import httpx

_MARKUP = re.compile(rb"\s*(\xef\xbb\xbf)?(<!doctype\s+html|<html|<head|<body|<h1|(<\?xml[^>]*>\s*)?<error)", re.I)


@dataclass(frozen=True)
class Json:
    """Part of a reply. What is absent, or of another type than expected, reads as empty."""

    value: object = None
    redact: Callable[[str], str] = str

    def __getitem__(self, key: str) -> "Json":
        members = self.value if isinstance(self.value, dict) else {}
        return Json(members.get(key), self.redact)

    def __iter__(self) -> Iterator["Json"]:
        items = self.value if isinstance(self.value, list) else []
        return (Json(item, self.redact) for item in items)

    def __bool__(self) -> bool:
        """Whether the farm sent it at all; `{}`, `0` and `false` were sent."""
        return self.value is not None

    @property
    def text(self) -> str:
        return str(self.value) if type(self.value) in (str, int, float) else ""

    @property
    def number(self) -> float | None:
        try:
            number = float(self.text)
        except ValueError:
            return None
        return number if math.isfinite(number) else None

    @property
    def flag(self) -> bool:
        return self.value in (True, "true")

    @property
    def prose(self) -> str:
        """A string, or a list of them, as one line that is safe to print and to store."""
        return self.redact(self.text or "; ".join(item.text for item in self if item.text))

    @property
    def complaint(self) -> str:
        """The message of an error body, under any of the keys that the farms use."""
        return self["error"]["message"].prose or self["message"].prose or self["error"].prose


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    url: httpx.URL
    content: bytes
    redact: Callable[[str], str]

    @property
    def json(self) -> Json:
        try:
            return Json(json.loads(self.content), self.redact)
        except (ValueError, RecursionError):
            return Json()

    @property
    def location(self) -> str:
        """The Location header as an absolute URL, with its escapes as they came; else empty."""
        location = self.headers.get("location")
        if not location:
            return ""
        try:
            return str(self.url.join(location))
        except (httpx.InvalidURL, ValueError):
            return ""

    @property
    def complaint(self) -> str:
        if self.json:
            return self.json.complaint
        if is_error_page(self.content):
            return ""
        return self.redact(self.content.decode(errors="replace"))


def is_error_page(head: bytes) -> bool:
    """HTML or a storage service's XML error, which proxies send with any status."""
    return _MARKUP.match(head) is not None


def segment(name: str) -> str:
    """`name` as exactly one segment of a URL's path."""
    return quote(name, safe="")
