"""Scenarios around a single tool, and the places where such tools have their effects."""

import json
import sqlite3
import threading
from collections import defaultdict
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import psycopg

from helikon_chaos import Scenario
from helikon_temporal import LlmAgent, tool
from helikon_temporal.testing import ScriptedModel, call

TABLES = [
    "CREATE TABLE payments (key TEXT UNIQUE, cents INTEGER)",
    "CREATE TABLE accounts (name TEXT, cents INTEGER)",
    "INSERT INTO accounts VALUES ('a', 100), ('b', 0)",
]


def files(world):
    """Those whose names start with a dot are a tool's own book-keeping."""
    shown = sorted(file for file in world.iterdir() if not file.name.startswith("."))
    return {file.name: text for file in shown if (text := file.read_text())}


def agent_of(*tools, script=None, **options):
    steps = script or [*(call(each.name) for each in tools), "done"]
    return LlmAgent(**{"name": "shop", "model": ScriptedModel(steps), "tools": tools} | options)


def on_files(agent, **options):
    return Scenario(**{"agent": agent, "input": "Order 42", "observe": files} | options)


class Files:
    def setup(self, world):
        pass

    def handle(self, world):
        return world

    def observe(self, world):
        return files(world)


class Sqlite:
    def setup(self, world):
        with self.handle(world)() as db:
            for statement in TABLES:
                db.execute(statement)

    def handle(self, world):
        return lambda: closing(sqlite3.connect(world / "db", isolation_level=None, timeout=60))

    def observe(self, world):
        with self.handle(world)() as db:
            return {
                "payments": db.execute("SELECT cents FROM payments").fetchall(),
                "accounts": db.execute("SELECT * FROM accounts ORDER BY name").fetchall(),
            }


@dataclass
class Postgres(Sqlite):
    url: str

    def setup(self, world):
        with psycopg.connect(self.url, autocommit=True) as db:
            db.execute(f"CREATE SCHEMA {world.name}")
        super().setup(world)

    def handle(self, world):
        return partial(psycopg.connect, self.url, autocommit=True, options=f"-c search_path={world.name}")


@dataclass
class Http:
    url: str

    def setup(self, world):
        pass

    def handle(self, world):
        return httpx2.Client(base_url=f"{self.url}/{world.name}", trust_env=False, timeout=60)

    def observe(self, world):
        with self.handle(world) as api:
            return api.get("/").json()


@contextmanager
def http_service():
    """POST adds to the path's list, unless its key was seen. GET gives the list."""
    lists, lock = defaultdict(dict), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
            with lock:
                if self.command == "POST":
                    lists[self.path].setdefault(self.headers["Idempotency-Key"] or object(), body)
                reply = json.dumps(list(lists[self.path].values()))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply.encode())

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def scenario_of(function, backend):
    """The function's first argument is the backend's handle."""
    options = {"name": function.__name__, "description": "Do it.", **getattr(function, "options", {})}
    return Scenario(
        agent=lambda world: agent_of(tool(partial(function, backend.handle(world)), **options)),
        input="Order 42",
        setup=backend.setup,
        observe=backend.observe,
    )
