"""Recognize what servers send in place of a file, so that it is not pinned on first use."""

import json
import re
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from tfrecipe.net.hash_mismatch import HEAD_BYTES, is_page

_PAGE_SUFFIXES = {".html", ".htm", ".xhtml"}
# Files that may start with a tag, though not as a whole page does.
_MARKUP_SUFFIXES = {".md", ".markdown", ".xml", ".svg", ".vue", ".j2", ".jinja", ".tmpl", ".tpl", ".php"}
# Formats that are never plain text.
_BINARY_SUFFIX = re.compile(
    r"\.(tar|t?gz|t?bz2?|t?xz|zst|lz4|7z|zip|whl|egg|jar|conda|deb|rpm|sif|h5|hdf5|keras|tflite|onnx|pth"
    r"|safetensors|np[yz]|parquet|tfrecords?|png|jpe?g|gif|xlsx)"
)
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_TAG = (
    r"<(!doctype\s+html|/?(html|head|body|meta|script|title|link|style|h[1-6]|form|input|div|span|p|a|b|br|hr"
    r"|img|center|font|pre|table|ul|iframe|frameset|noscript|main|section|header|strong)[\s/>])"
)
_SCRIPT_OR_PATCH = re.compile(r"#!|diff |--- |From [0-9a-f]{40} ")
_XML_ERROR = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(\w+:)?(Error|ErrorResponse|ExceptionReport)[\s>]", re.I)
_ERROR_KEYS = {"error", "errors", "message", "detail", "errormessage", "error_message", "msg"}
_STATUS_KEYS = {"code", "status", "statuscode", "status_code", "success", "ok", "type", "title", "reason"}
_LOGIN = re.compile(r"\b(log[-_]?[io]n|sign[-_]?[io]n|sso|saml2?|oauth2?|authorize|captive)\b", re.I)
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")
# Encodings that were not asked for and are not undone, with the suffix of a file that is kept in each.
_ENCODINGS = {"br": ".br", "zstd": ".zst", "deflate": ".zz", "compress": ".z"}


class Answer(NamedTuple):
    """An answer holds what a response said of its body, and the URL at which the redirects ended."""

    url: str = ""
    content_type: str = ""
    encoding: str = ""


def why_not_the_file(url: str, answer: Answer, head: bytes) -> str | None:
    """Say why a body that starts with `head` is not the file that `url` names, or else return None."""
    asked, reached = _path_of(url), _path_of(answer.url or url)
    if not head:
        return "it sent an empty file"
    if _ENCODINGS.get(answer.encoding, asked.suffix) != asked.suffix:
        return f"it sent the encoding {answer.encoding}, which was not asked for"
    has_mark = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = head.decode("utf-16" if has_mark else "utf-8-sig", "replace")
    if _CONTROL.search(text):
        return None
    if reached.name != asked.name and _LOGIN.search(str(reached)) and not _LOGIN.search(str(asked)):
        return "it redirected to a web page to log in"
    if asked.suffix not in _PAGE_SUFFIXES and _is_html(text, asked.suffix, answer.content_type):
        return "it sent a web page, perhaps one to log in"
    if text.startswith("version https://git-lfs"):
        return "it sent a Git LFS pointer, and not the file that it points to"
    if _XML_ERROR.match(text) or (len(head) < HEAD_BYTES and _is_json_error(text, asked)):
        return f"it sent an error message: {text.strip()[:200]!r}"
    if _BINARY_SUFFIX.fullmatch(asked.suffix):
        return f"it sent text, which a {asked.suffix} file is not: {text.strip()[:200]!r}"
    return None


def _path_of(url: str) -> PurePosixPath:
    return PurePosixPath(unquote(urlsplit(url).path).lower())


def _is_html(text: str, suffix: str, content_type: str) -> bool:
    if content_type.startswith(_HTML_TYPES) and not _SCRIPT_OR_PATCH.match(text):
        # Many servers label everything as HTML, so several lines without a tag are taken for data.
        return bool(re.search(f"<!--|{_TAG}", text, re.I)) or len(text.strip().splitlines()) < 2
    return is_page(text.encode()) or (
        suffix not in _MARKUP_SUFFIXES
        and bool(re.match(rf"(\s|<\?xml[^>]*>|<!--.*?-->)*+{_TAG}", text, re.I | re.S))
    )


def _is_json_error(text: str, asked: PurePosixPath) -> bool:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    keys = {key.lower() for key in value} if isinstance(value, dict) else set()
    # A file that is meant to be JSON may have a key such as "message" among others of its own.
    may_be_json = "json" in asked.suffix or not asked.suffix
    return bool(keys & _ERROR_KEYS) and (not may_be_json or keys <= _ERROR_KEYS | _STATUS_KEYS)
