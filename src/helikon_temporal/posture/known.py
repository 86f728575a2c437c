"""The secrets that the worker knows by value, and the spellings in which they turn up."""

import base64
import html
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from helikon_temporal.posture.names import Secrecy, secrecy_of
from helikon_temporal.posture.patterns import find_patterns
from helikon_temporal.posture.values import looks_like_credential

# Stock passwords and switches. Removing these words from all text would hide nothing and break much.
_COMMON = re.compile(
    r"changeme|default|development|disabled|enabled|example|localhost|optional|password|placeholder"
    r"|postgres(ql)?|production|rabbitmq|required|temporal|undefined|not[-_]?(needed|set|used)",
    re.IGNORECASE,
)
_FILE = re.compile(r"~?(/[a-z0-9_.-]+){2,}|[~.]*/[\w./-]+\.\w{2,5}")
_SHORTEST_ENCODED = 8


def encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def secrets_in(environment: Mapping[str, str]) -> Iterator[str]:
    """Values of secret-named variables, and secrets inside any value, like a URL's password."""
    for name, value in environment.items():
        data, secrecy = encode(value.strip()), secrecy_of(name.upper())
        found = [decode(data[start:end]) for start, end in find_patterns(data)]
        found += map(unquote, found.copy())
        is_plausible = len(data) >= 20 or looks_like_credential(data)
        # In text a `sync_token` is a cursor, but nobody keeps a cursor in the environment.
        is_suggestive = secrecy is Secrecy.POSSIBLE or name.upper().endswith("_TOKEN")
        if secrecy is Secrecy.CERTAIN or (is_suggestive and is_plausible):
            found.append(value.strip())
        yield from filter(_is_distinctive, found)


def _is_distinctive(value: str) -> bool:
    shortest = 8 if value.isalpha() or value.isdigit() else 6
    return len(value) >= shortest and not _COMMON.fullmatch(value) and not _FILE.fullmatch(value)


def spellings_of(secrets: Iterable[str]) -> set[bytes]:
    spellings: set[bytes] = set()
    for secret in filter(None, map(str.strip, secrets)):
        data = encode(secret)
        # A key of many lines is also printed indented, numbered, or in part.
        lines = [line for line in secret.split() if len(line) >= 32] if "\n" in secret else []
        once = {secret, *lines, *_escaped(secret), html.escape(secret), html.escape(secret, quote=False)}
        once |= {shlex.quote(secret).removeprefix("'").removesuffix("'") or secret}
        once |= {quote(data), quote(data, safe=""), quote_plus(data)}
        spellings.update(encode(again) for text in once for again in (text, *_escaped(text)))
        if len(data) >= _SHORTEST_ENCODED:
            spellings.update(_in_base64(data))
    return spellings


def _escaped(text: str) -> set[str]:
    in_json = json.dumps(text)[1:-1]
    return {
        in_json,
        in_json.replace("/", "\\/"),
        re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", in_json),
        json.dumps(text, ensure_ascii=False)[1:-1],
        repr(text)[1:-1],
        repr(text + '"')[1:-2],
        repr(encode(text))[2:-1],
    }


def _in_base64(data: bytes) -> Iterator[bytes]:
    """Inside longer data a secret starts at one of three offsets. The edges depend on its neighbours."""
    for encoder in (base64.b64encode, base64.urlsafe_b64encode):
        yield encoder(data)
        for offset, mixed in enumerate((0, 2, 3)):
            yield encoder(bytes(offset) + data)[mixed : (offset + len(data)) * 4 // 3]
