"""Tools with and without idempotency bugs. A comment gives the line and fault that a finding must name."""

import asyncio
import fcntl
import os
import time
import uuid

from helikon_temporal import RunContext

BUGGY, CORRECT = {}, {}
KEY = "Idempotency-Key"


def exhibit(shelf, backend, **options):
    def add(function):
        function.options = options
        shelf[function] = backend
        return function

    return add


# Duplicated effects


@exhibit(BUGGY, "files")
def appends(world):
    with (world / "ledger").open("a", buffering=1) as ledger:
        ledger.write("charge\n")  # kill


@exhibit(BUGGY, "sqlite")
def increments(connect):
    with connect() as db:
        db.execute("UPDATE accounts SET cents = cents + 5 WHERE name = 'b'")  # kill


@exhibit(BUGGY, "postgres")
def inserts_without_a_key(connect):
    with connect() as db:
        db.execute("INSERT INTO payments VALUES (NULL, 5)")  # kill


@exhibit(BUGGY, "http")
async def posts_from_a_thread(api):
    await asyncio.to_thread(api.post, "/", content="charge")  # kill


# Lost effects


@exhibit(BUGGY, "files")
async def marks_before_doing(world):
    if not (world / ".done").exists():
        (world / ".done").touch()  # kill
        (world / "receipt").write_text("paid")


@exhibit(BUGGY, "postgres")
def claims_and_then_pays(connect, ctx: RunContext):
    claim = "INSERT INTO payments VALUES (%s, 5) ON CONFLICT DO NOTHING"
    with connect() as db:
        if db.execute(claim, [ctx.idempotency_key]).rowcount:  # kill
            db.execute("UPDATE accounts SET cents = cents + 5 WHERE name = 'b'")


@exhibit(BUGGY, "http")
def takes_the_first_step_for_the_whole(api, ctx: RunContext):
    if not api.get("/").json():
        api.post("/", content="charge", headers={KEY: ctx.idempotency_key})  # kill
        api.post("/", content="receipt", headers={KEY: f"{ctx.idempotency_key}-receipt"})


# Half-done effects


@exhibit(BUGGY, "sqlite", max_attempts=1)
def transfers_without_a_transaction(connect):
    with connect() as db:
        db.execute("UPDATE accounts SET cents = cents - 5 WHERE name = 'a'")  # kill
        db.execute("UPDATE accounts SET cents = cents + 5 WHERE name = 'b'")


@exhibit(BUGGY, "files")
def skips_a_batch_that_was_begun(world):
    if not (world / "page-0").exists():
        for page in range(50):
            (world / f"page-{page}").write_text("text")  # kill


@exhibit(BUGGY, "files")
def leaves_its_lock_behind(world):
    (world / ".lock").touch(exist_ok=False)  # kill
    (world / "receipt").write_text("paid")
    (world / ".lock").unlink()


# Unstable keys


@exhibit(BUGGY, "http")
def makes_up_a_key(api):
    api.post("/", content="charge", headers={KEY: uuid.uuid4().hex})  # kill


@exhibit(BUGGY, "sqlite")
def keys_by_attempt(connect, ctx: RunContext):
    key = f"{ctx.idempotency_key}-{ctx.attempt}"
    with connect() as db:
        db.execute("INSERT OR IGNORE INTO payments VALUES (?, 5)", [key])  # kill


@exhibit(BUGGY, "postgres")
def keys_by_time(connect):
    with connect() as db:
        db.execute("INSERT INTO payments VALUES (%s, 5) ON CONFLICT DO NOTHING", [time.time()])  # kill


# Races, which no kill shows


@exhibit(BUGGY, "sqlite")
def checks_and_then_inserts(connect):
    with connect() as db:
        if not db.execute("SELECT 1 FROM payments").fetchall():  # freeze
            db.execute("INSERT INTO payments VALUES (NULL, 5)")


@exhibit(BUGGY, "http")
async def looks_and_then_posts(api):
    if not (await asyncio.to_thread(api.get, "/")).json():  # freeze
        await asyncio.sleep(0.05)
        await asyncio.to_thread(api.post, "/", content="charge")


@exhibit(BUGGY, "postgres")
def checks_in_a_transaction_that_locks_nothing(connect):
    with connect() as db, db.transaction():
        if not db.execute("SELECT 1 FROM payments").fetchall():  # freeze
            db.execute("INSERT INTO payments VALUES (NULL, 5)")


# Correct


@exhibit(CORRECT, "files")
async def replaces_atomically(world):
    draft = world / f".draft-{os.getpid()}"
    draft.write_text("paid")
    draft.replace(world / "receipt")


@exhibit(CORRECT, "files")
def checks_under_a_lock(world):
    with (world / "ledger").open("a", buffering=1) as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        if not (world / "ledger").read_text():
            ledger.write("charge\n")


@exhibit(CORRECT, "files", max_attempts=1)
def appends_at_most_once(world):
    with (world / "ledger").open("a") as ledger:
        ledger.write("charge\n")


@exhibit(CORRECT, "files")
def rewrites_a_whole_batch(world):
    for page in range(50):
        (world / f"page-{page}").write_text("text")


@exhibit(CORRECT, "sqlite")
def inserts_under_the_key(connect, ctx: RunContext):
    with connect() as db:
        db.execute("INSERT OR IGNORE INTO payments VALUES (?, 5)", [ctx.idempotency_key])


@exhibit(CORRECT, "sqlite")
def transfers_in_a_transaction(connect, ctx: RunContext):
    with connect() as db:
        db.execute("BEGIN IMMEDIATE")
        if db.execute("INSERT OR IGNORE INTO payments VALUES (?, 5)", [ctx.idempotency_key]).rowcount:
            db.execute("UPDATE accounts SET cents = cents - 5 WHERE name = 'a'")
            db.execute("UPDATE accounts SET cents = cents + 5 WHERE name = 'b'")
        db.execute("COMMIT")


@exhibit(CORRECT, "postgres")
def claims_and_pays_together(connect, ctx: RunContext):
    claim = "INSERT INTO payments VALUES (%s, 5) ON CONFLICT DO NOTHING"
    with connect() as db, db.transaction():
        if db.execute(claim, [ctx.idempotency_key]).rowcount:
            db.execute("UPDATE accounts SET cents = cents + 5 WHERE name = 'b'")


@exhibit(CORRECT, "postgres", max_attempts=1)
def transfers_at_most_once(connect):
    with connect() as db, db.transaction():
        db.execute("UPDATE accounts SET cents = cents - 5 WHERE name = 'a'")
        db.execute("UPDATE accounts SET cents = cents + 5 WHERE name = 'b'")


@exhibit(CORRECT, "http")
async def gives_each_request_a_key(api, ctx: RunContext):
    await asyncio.to_thread(api.post, "/", content="charge", headers={KEY: f"{ctx.idempotency_key}-charge"})
    await asyncio.to_thread(api.post, "/", content="receipt", headers={KEY: f"{ctx.idempotency_key}-receipt"})
