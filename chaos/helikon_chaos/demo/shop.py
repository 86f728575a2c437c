"""A shop's orders, payment provider and mail service, as one SQLite file that outlives any worker.

Each method is one request to a separate service, so no transaction spans two.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple


class Order(NamedTuple):
    id: int
    email: str
    cents: int
    refunded: bool


class Shop:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "shop.db"

    def open(self) -> None:
        self._run("CREATE TABLE orders (id INTEGER PRIMARY KEY, email, cents, refunded)")
        self._run("CREATE TABLE refunds (key UNIQUE, order_id, cents)")
        self._run("CREATE TABLE emails (key UNIQUE, recipient, text)")
        self._run("INSERT INTO orders VALUES (42, 'customer@example.com', 5900, FALSE)")

    def order(self, order_id: int) -> Order:
        for *fields, refunded in self._run("SELECT * FROM orders WHERE id = ?", order_id):
            return Order._make([*fields, bool(refunded)])
        raise LookupError(f"There is no order {order_id}")

    def mark_refunded(self, order: Order) -> None:
        self._run("UPDATE orders SET refunded = TRUE WHERE id = ?", order.id)

    def pay_back(self, order: Order, *, key: str | None = None) -> None:
        """Like a real provider, it ignores a request whose idempotency key it has seen."""
        self._run("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", key, order.id, order.cents)

    def send_email(self, recipient: str, text: str, *, key: str | None = None) -> None:
        self._run("INSERT OR IGNORE INTO emails VALUES (?, ?, ?)", key, recipient, text)

    def refunds(self) -> list[str]:
        rows = self._run("SELECT order_id, cents FROM refunds")
        return [f"${cents / 100:.2f} paid back for order {order_id}" for order_id, cents in rows]

    def emails(self) -> list[str]:
        return [f"email sent to {recipient}" for [recipient] in self._run("SELECT recipient FROM emails")]

    def _run(self, statement: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self._file, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")  # it must survive a killed process, not a power cut
            return database.execute(statement, values).fetchall()
