"""How fast redaction and the guards are, on ordinary and on hostile input: `python benchmarks/posture.py`."""

import asyncio
import hashlib
import json
import sysconfig
import time
from pathlib import Path

from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.tools import tool
from helikon_temporal.posture import Gate, Redactor, WorkerPosture

MB = 1_000_000
SECRETS = [hashlib.sha256(bytes([number])).hexdigest()[:32] for number in range(200)]
HOSTILE_UNITS = [
    "password=",
    "password=a1 ",
    'password="',
    "password=f(",
    "password: |\n ",
    "token: |\n ",
    'token=\\"a ',
    "<password>",
    "token: x\n",
    "://a:b",
    "\\",
    "Bearer ",
    ",password,",
    "a,password\n",
    "password a1",
    "\x1b[0m",
    "-----BEGIN PRIVATE KEY-----\n",
    SECRETS[0][:-1],
    SECRETS[0],
]
COMMANDS = {
    "short": "ls -la",
    "compound": "cd app && pytest -q 2>&1 | tail -n 20 > /tmp/out.txt",
    "nested": """sudo bash -lc 'for f in $(ls *.log); do gzip "$f"; done'""",
    "100 KB here-document": "cat > a.py <<'EOF'\n" + "print('hello world')\n" * 5000 + "EOF",
    "hostile: many commands": "ls;" * 40_000,
    "hostile: open pipeline": "a|" * 60_000,
    "hostile: brackets": ")" * 120_000,
    "hostile: expansion": "a=xx;" + "a=$a$a;" * 60,
}


@tool(name="Bash")
def bash(command: str) -> None:
    """Only ever checked."""


def ordinary_texts(size):
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(module.read_text(encoding="utf-8") for module in modules)
    rows = [
        {"id": n, "name": f"Zoë {n}", "input_tokens": n, "sha": f"{n * 7919:040x}"}
        for n in range(size // 100)
    ]
    log = "2025-01-01T00:00:00Z INFO GET https://example.invalid/items?page=2 200 12ms\n"
    return {
        "Python source": (source * (size // len(source) + 1))[:size],
        "JSON": json.dumps({"rows": rows}, ensure_ascii=False),
        "JSON with a secret": json.dumps({"rows": rows, "password": "hunter2"}, ensure_ascii=False),
        "JSON with a cursor in each row": json.dumps(
            [{**row, "next_page_token": row["sha"]} for row in rows]
        ),
        "log": log * (size // len(log)),
    }


def megabytes_per_second(redact, text):
    start = time.process_time()
    redact(text)
    return len(text) / MB / (time.process_time() - start)


async def microseconds_per_check(gate, command):
    ctx, checks, start = RunContext(user_ctx=None), 0, time.process_time()
    while (elapsed := time.process_time() - start) < 0.1:
        await gate.check(ctx, bash, {"command": command}, asyncio.to_thread)
        checks += 1
    return elapsed / checks * 1e6


def main():
    posture = WorkerPosture(extra_secrets=SECRETS)
    redact, gate = Redactor(posture), Gate(posture, durable_approvals=False)
    redact("warm up")

    print(f"{'Redaction, MB/s of CPU time':40}{'1 MB':>10}{'16 MB':>10}")
    small, large = ordinary_texts(MB), ordinary_texts(16 * MB)
    for name in small:
        print(
            f"{name:40}" + "".join(f"{megabytes_per_second(redact, t[name]):10.0f}" for t in (small, large))
        )

    print(f"\n{'Hostile text, repeated':40}{'0.1 MB':>10}{'0.8 MB':>10}")
    for unit in HOSTILE_UNITS:
        texts = (unit * (size // len(unit)) for size in (100_000, 800_000))
        print(f"{unit!r:40}" + "".join(f"{megabytes_per_second(redact, text):10.1f}" for text in texts))

    print(f"\n{'Guard check':40}{'µs':>10}")
    asyncio.run(microseconds_per_check(gate, "warm up"))
    for name, command in COMMANDS.items():
        print(f"{name:40}{asyncio.run(microseconds_per_check(gate, command)):10,.0f}")


if __name__ == "__main__":
    main()
