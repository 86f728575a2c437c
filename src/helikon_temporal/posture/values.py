"""What a value's own form says about whether it is a secret."""

import re

_PLACEHOLDER = re.compile(
    rb"(?i:null|none|nil|true|false|undefined|yes|no|on|off|required|optional|string|include|same-origin"
    rb"|read|write|inherit|files|oauth2|passed|failed|skipped"
    rb"|your[_-][a-z_-]*(?:key|password|secret|token|here))"
    rb"|(?:(?i:forgot|enter|confirm|reset|change|new|current|old|show|hide|invalid|incorrect|wrong|your|a) )+"
    rb"[Pp]assword[?.:]?|Password"  # a form's label
    rb"|REDACTED|TEXT|(?:[A-Z]+_)*(?:KEY|PASSWORD|SECRET|TOKEN)"  # the name of a variable
    rb"|[\^~]?\d{1,3}\.\d{1,3}\.\d{1,3}(?:-(?:alpha|beta|rc)[.\d]*)?"  # a package's version
    rb"|[\w' ]{0,40}\b(?:must (?:be|contain|have|match|not)|is required|is too|(?:cannot|may not) be)\b.*"
    rb"|\$[A-Z_][A-Z_\d]*|\$[A-Za-z_]+|\$\d|\$?\{\{.*|\$[{(].*"
    rb"|[#%]?\{[\w.\[\]()!:' ]*\}?|(?:%(?:\(\w+\))?[srvq]:?)+"
    rb"|<[\w /|.-]*>?|[*x.\s-]*|\\+n",
    re.DOTALL,
)


def is_placeholder(value: bytes) -> bool:
    """It stands where a secret could, but is a switch, a template, a version, a label or a complaint."""
    return _PLACEHOLDER.fullmatch(value) is not None


def looks_like_credential(value: bytes) -> bool:
    """One word that is not a name: it mixes letters and digits, or is long."""
    if len(value) < 6 or value.startswith((b"/", b"./", b"~/", b"http", b"0x", b"#")):
        return False
    if re.search(rb"[ \[{]", value):
        return False
    if re.search(rb"\d", value):
        return len(value) >= 16 or re.search(rb"[A-Za-z]", value) is not None
    return len(value) >= 12 and re.fullmatch(rb"[A-Za-z]{20,}|[A-Za-z]+(-[A-Za-z]+)+", value) is not None


def looks_random(value: bytes) -> bool:
    """Stricter: both cases, and digits in several places. Words, names, UUIDs and hashes are not."""
    start = value[:256]
    is_mixed = start != start.lower() and start != start.upper()
    return (
        is_mixed and len(start) >= 12 and len(re.findall(rb"\d[A-Za-z]", start)) >= 2 and b"://" not in start
    )
