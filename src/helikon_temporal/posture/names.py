"""Which names, of keys and of environment variables, say that their value is a secret."""

import re
from enum import Enum
from functools import lru_cache


class Secrecy(Enum):
    NONE = "none"
    POSSIBLE = "possible"
    """Only a value that looks like a credential is one: `token` also names a lexer's word, or a coin."""
    CERTAIN = "certain"


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


KEY_KINDS = _set(
    "access account admin api app application auth client consumer deploy encryption hmac jwt license "
    "master preshared priv private secret service session shared sign signing ssh subscription tls"
)
QUALIFIERS = _set(
    "b64 base base64 confirm confirmation data dev hex json live new old pem plain prod production raw "
    "staging str string test value"
)
_SECRET_ENDING = re.compile(
    r"(password|passwd|passphrase|secret|authorization|(api|access|private|secret)key"
    r"|(access|api|auth|bot|refresh|session)token)s?$"
)
_TOKEN_KINDS = KEY_KINDS | _set("bearer bot github gitlab id oauth personal refresh security slack vault")
_PLAIN_TOKENS = _set(
    "after backward before bos cancel cancellation change cls continuation continue cursor delta end eos "
    "first forward idempotency last marker mask max next offset pad page pagination paging per prev "
    "previous request resume resumption scroll sep skip start starting stop sync unk"
)
_PLAIN_KEYS = _set(
    "cache foreign gpg idempotency object partition primary pub public publishable row s3 sort"
)
_FLAGS = _set("allow enable has is need needs no require requires show use")
_DESCRIPTIONS = _set(
    "age algorithm arn attempts audience backend budget bytes chars command count days dir directory "
    "disabled enabled endpoint env expiration expires expiry field file format hash header helper host id "
    "issuer label length lifetime limit location manager method minutes mode name param path pattern policy "
    "port placeholder prefix prompt provider ref regex region required scope seconds size sock source "
    "store timeout ttl type uri url usage user username var variable version"
)
_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+")


@lru_cache(maxsize=4096)
def secrecy_of(name: str) -> Secrecy:
    """By the name's last word. In capitals by any word, as in `GITHUB_TOKEN_CI`, but not `TOKEN_FILE`."""
    words = [word.lower() for word in _WORD.findall(name)]
    while words and (words[-1] in QUALIFIERS or words[-1].isdigit()):
        words.pop()
    if (
        not words
        or words[0] in _FLAGS
        or words[-1] in _DESCRIPTIONS
        or name in ("ClientToken", "existingSecret")
    ):
        return Secrecy.NONE
    secrecy = _of_last_word(words, capitals=name.isupper())
    if secrecy is Secrecy.NONE and name.isupper():
        heads = (words[:length] for length in range(1, len(words)))
        if any(_of_last_word(head, capitals=True) is Secrecy.CERTAIN for head in heads):
            return Secrecy.POSSIBLE
    return secrecy


def _of_last_word(words: list[str], *, capitals: bool) -> Secrecy:
    last, kind = words[-1].rstrip("0123456789"), words[-2] if len(words) > 1 else ""
    if _SECRET_ENDING.search(last):
        return Secrecy.CERTAIN
    if last == "token" and kind in _TOKEN_KINDS:
        return Secrecy.CERTAIN
    if last == "token" and _PLAIN_TOKENS.isdisjoint(words[-3:]):
        return Secrecy.CERTAIN if capitals else Secrecy.POSSIBLE
    if last in ("key", "keys") and kind and kind not in _PLAIN_KEYS:
        if kind in ("api", "secret", "private"):
            return Secrecy.CERTAIN
        return Secrecy.POSSIBLE if capitals or kind in KEY_KINDS else Secrecy.NONE
    if last in ("pass", "pwd") and kind:
        is_account = capitals or kind in ("admin", "db", "smtp", "user")
        return Secrecy.CERTAIN if is_account else Secrecy.POSSIBLE
    is_vague = last in ("auth", "cookie", "credential", "credentials", "jwt", "pass", "psk", "pwd")
    return Secrecy.POSSIBLE if is_vague or (capitals and last == "pat") else Secrecy.NONE
