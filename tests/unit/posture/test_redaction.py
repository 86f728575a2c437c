"""Secrets go, in every spelling; everything else stays, byte for byte."""

import base64
import html
import json
import os
from urllib.parse import quote_plus

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from helikon_temporal.posture import REDACTED, Redactor, WorkerPosture

KNOWN = "k9/\"é\\ <'+Zq7x&w"
PEM_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"

# The secret is between « and »; ⏎ is a line break.
SECRETS = (
    r"""
API_KEY=«abc123»
export DB_PASSWORD="«correct horse»"⏎export PORT=1
POSTGRES_PASSWORD=«password»⏎PORT=1
SMTP_PASS=«p@ss,w;rd&x(1»
GITHUB_TOKEN_CI=«a1b2c3d4»
SECRET_KEY_BASE=«0a1b2c3d»
STRIPE_KEY=«a1b2c3d4e5»
password=«swordfish»
password = «swordfish»
aws_secret_access_key = «wJalrXUtnFEMI/K7MDENG/bPxRfiCY»
spring.datasource.password=«hunter2»
db:⏎  password: «swordfish»⏎  port: 5432
db:⏎  password: «correct horse battery» # old⏎  port: 5432
  - client_secret: '«a b»'
api_key: |⏎  «line1⏎  line2»⏎next: 1
- name: DB_PASSWORD⏎  value: «hunter2»
{"name": "DB_PASSWORD", "value": "«hunter2»"}
{"password": "«a\"b\\»", "user": "bob"}
{"accessToken":"«abc»","expires_in":3600}
{"token": "«9f8e7d6c5b4a»"}
{"api_keys": ["«one»", "«two»"], "n": 2}
{"Authorization": "Bearer «abc»"}
{'secret': '«s3»', 'n': 1}
Settings(user='bob', password='«it»')
config["api_key"] = "«abc»"
:password => "«abc»"
login failed (user=bob, password=«hunter2»).
Invalid API key: «a1b2c3d4e5»
Authorization: Basic «dXNlcjpwYXNz»⏎Host: example.invalid
curl -H "X-Api-Key: «abc123»" example.invalid
curl -u bob:«hunter2» example.invalid
[('authorization', 'Bearer «eyJhbGciOi.eyJzdWIi.c2ln1»')]
[('x-api-key', '«a1b2c3d4»')]
Cookie: «sid="abc"; theme=dark»⏎Host: x
postgres://app:«hunter2»@db:5432/app
redis://:«p@ss:w0rd»@cache/0 amqp://u:«ab/cd»@cache/0
GET /v1?access_token=«abc123»&page=2
next=%2Fa%3Fapi_key%3D«abc123»%26page%3D2
Server=db;Password=«swordfish»;Database=app
mysql --password «hunter2» --host db
mysql --password=«hunter2» --host db
//registry.example.invalid/:_authToken=«a1b2c3d4»
machine example.invalid login bob password «hunter2»
<password>«hunter2»</password>
-----BEGIN RSA PRIVATE KEY-----⏎«PEM⏎PEM⏎Ab1=»⏎-----END RSA PRIVATE KEY-----⏎done
-----BEGIN PRIVATE KEY-----⏎«PEM⏎PEM»
""".replace("PEM", PEM_LINE)
    + f"pushed with «{'ghp' + '_' + 'a1' * 18}» today"
)

ORDINARY = r"""
{"input_tokens": 120, "max_tokens": 4096, "token_count": 7, "token_type": "bearer"}
{"next_page_token": "CiAKGjBpNDd2Nmp2", "NextToken": "a1b2c3d4e5", "continuationToken": "a1b2c3d4"}
GET /items?pageToken=CiAKGjBpNDd2&page_token=a1b2c3d4
{"id": "550e8400-e29b-41d4-a716-446655440000", "sha": "da39a3ee5e6b4b0d3255bfef95601890afd80709"}
{"key": "PROJ-1234", "idempotency_key": "a1b2c3d4e5", "public_key": "a1b2c3d4e5", "api_key_id": "k1"}
{"token": "hello", "logprob": -0.1, "eos_token": "</s>"}
{"password": null, "secret": true, "has_password": "yes", "api_key": ""}
{"password": {"type": "string"}, "required": ["password", "token"]}
["Password: ", "x"]
{"tests": {"pass": 1200, "fail": 0}, "author": "bob1234", "bypass": "a1b2c3d4"}
api_key = os.environ["API_KEY"]
API_KEY = os.getenv("API_KEY")
const token = process.env.GITHUB_TOKEN;
self.password = password
client = Client(api_key=api_key, password=settings.password)
password = getpass("Password: ")
url = base + "?api_key=" + key + "&x=1"
def login(user: str, password: str, token: Optional[str] = None):
    password: SecretStr
  password: string;
if password == expected:
const privateKey = bufToB64Url(pair.key); const token = error62;
ENV_API_KEY = "ANTHROPIC_API_KEY"
    private_key=private_key_bytes,
function f({password:e,rawPassword:t}){}
METADATA_KEY = "__root_validator_config__"
    refresh_token: refreshToken
creds["access_token"] = renewed
    password: The password to log in with.
headers = {"Authorization": f"Bearer {token}"}
headers = {"Authorization": "Bearer " + token}
PASSWORD=$DB_PASSWORD TOKEN=${TOKEN:-} SECRET=$(cat file)
token: ${{ secrets.GITHUB_TOKEN }}
API_KEY=<your key>
API_KEY=⏎PORT=1
PASSWORD_FILE=/run/secrets/db TOKEN_TTL=3600 MAX_TOKENS=100000 PWD=/srv/app1
postgres://app:${PASSWORD}@db/app https://example.invalid:8080/a@b git@example.invalid:a/b.git
SyntaxError: Unexpected token: identifier
Invalid password: must be longer.
cat: /etc/passwd: Permission denied
arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-a1B2c3
Use --password to set it. Bearer tokens expire.
docker run -u 1000:1000 image
if line.startswith("-----BEGIN PRIVATE KEY-----"):
-----BEGIN CERTIFICATE-----⏎PEM⏎-----END CERTIFICATE-----
""".replace("PEM", PEM_LINE)

ESCAPINGS = {
    "plain": str,
    "json": lambda text: json.dumps({"out": text}, ensure_ascii=False),
    "json twice": lambda text: json.dumps(json.dumps([text], ensure_ascii=False), ensure_ascii=False),
    "log line": lambda text: f"INFO got {json.dumps(text, ensure_ascii=False)}",
    "repr": repr,
    "crlf": lambda text: text.replace("\n", "\r\n"),
}

seeded = settings(derandomize=True, deadline=None, max_examples=500, database=None)


def table(text):
    return [line.replace("⏎", "\n") for line in text.strip("\n").split("\n")]


def redactor(*extra_secrets, **environment):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", environment)
        return Redactor(WorkerPosture(extra_secrets=extra_secrets))


redact = redactor(KNOWN, "20240229")


@pytest.mark.parametrize("escape", ESCAPINGS.values(), ids=ESCAPINGS)
@pytest.mark.parametrize("marked", table(SECRETS))
def test_a_secret_is_found_by_its_key_or_shape_and_only_it_goes(marked, escape):
    parts = escape(marked).replace("»", "«").split("«")
    expected = REDACTED.join(parts[::2])
    assert redact("".join(parts)) == expected
    assert redact(expected) == expected


@pytest.mark.parametrize("escape", ESCAPINGS.values(), ids=ESCAPINGS)
@pytest.mark.parametrize("text", table(ORDINARY))
def test_ordinary_data_is_left_alone(text, escape):
    assert redact(escape(text)) == escape(text)


@pytest.mark.parametrize(
    "spell",
    [*ESCAPINGS.values(), json.dumps, quote_plus, html.escape, lambda text: repr(json.dumps(text).encode())],
)
def test_a_known_secret_goes_in_any_spelling(spell):
    assert "Zq7x" not in redact(spell(f"a {KNOWN} b"))


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_a_known_secret_goes_from_base64(user):
    assert len(redact(base64.b64encode(f"{user}{KNOWN}".encode()).decode()).replace(REDACTED, "")) <= 10


@pytest.mark.parametrize(
    "name",
    [
        "OPENAI_API_KEY",
        "PGPASSWORD",
        "hf_token",
        "SYNC_TOKEN",
        "MY_SECRET",
        "STRIPE_KEY",
        "TOKEN_FOR_CI",
        "DB_PWD",
    ],
)
def test_secret_named_variables_are_known(name):
    assert redactor(**{name: "plum-47-tree\n"})("saw plum-47-tree.") == f"saw {REDACTED}."


def test_a_password_inside_any_variable_is_known():
    assert redactor(DATABASE_URL="postgres://app:pl%40um47@db/app")("bad pl@um47") == f"bad {REDACTED}"


def test_one_line_of_a_known_key_goes():
    assert redactor(SIGNING_KEY=f"{PEM_LINE}\n{PEM_LINE[::-1]}")(f"3: {PEM_LINE}") == f"3: {REDACTED}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USE_TOKEN", "1"),
        ("API_KEY", "true"),
        ("API_KEY", ""),
        ("POSTGRES_PASSWORD", "postgres"),
        ("PWD", "/srv/App1"),
        ("SSH_AUTH_SOCK", "/tmp/agent.123"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/keys/sa1.json"),
        ("MAX_TOKENS", "10000000"),
        ("TOKEN_URL", "id.example.invalid/v2"),
        ("GIT_AUTHOR_NAME", "alice-1234"),
    ],
)
def test_short_common_and_descriptive_variables_are_not_secrets(name, value):
    assert redactor(**{name: value})(f"a {value} b") == f"a {value} b"


def test_extra_secrets_go_however_short_but_blank_ones_are_ignored():
    short = redactor("RED", "abc", "abcdef", "", " ")
    assert short(short("RED, abcdef abc")) == f"{REDACTED}, {REDACTED} {REDACTED}"


def test_a_secret_number_becomes_a_string_in_json():
    text = '{"password": 12345678,\n "n": [1, -20240229.5]}'
    assert redact(text) == f'{{"password": "{REDACTED}",\n "n": [1, "{REDACTED}"]}}'


def test_an_exception_keeps_its_causes_and_loses_its_secrets():
    error = ExceptionGroup("all failed", [ValueError(KNOWN)])
    error.__cause__ = KeyError(KNOWN)
    error.add_note("password=Zq7x")
    report = redact.exception(error)
    assert "Zq7x" not in report
    assert all(part in report for part in ("KeyError", "ValueError", "all failed"))


def test_redaction_can_be_turned_off():
    text = f"password=hunter2 {KNOWN}"
    assert Redactor(WorkerPosture(redact_output=False, extra_secrets=[KNOWN]))(text) == text


FRAGMENTS = [
    *"=:,;\"'\\{}[](|<>&@",
    *["password", "TOKEN", "api_key", "Authorization", "Cookie", "value", "\\n", "://"],
    *["Bearer ", " ", ": ", "\n", "abc123", "word", "é", "\ud800", "😀", "20240229", KNOWN, REDACTED],
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)
documents = st.recursive(
    texts | st.integers() | st.just(20240229) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(texts)
@example("password: TOKENpassword: ]a://u:=Authorization")
def test_redacting_twice_changes_nothing_more(text):
    assert redact(redact(text)) == redact(text)


@seeded
@given(texts, texts)
def test_a_known_secret_goes_whatever_surrounds_it(before, after):
    assert "Zq7x" not in redact(before + KNOWN + after)


@seeded
@given(documents, st.booleans(), st.sampled_from([None, 1]))
def test_json_stays_json(document, ensure_ascii, indent):
    redacted = redact(json.dumps([document], ensure_ascii=ensure_ascii, indent=indent))
    assert "Zq7x" not in str(json.loads(redacted))
