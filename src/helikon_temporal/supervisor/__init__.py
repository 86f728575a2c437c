"""Several worker processes, watched by one that hands a dead one's work on at once.

The supervisor (`parent`) runs none of the application's code. Each worker (`lifeline`) tells
it what it holds, and it keeps that in a `ledger`. When a worker dies, a living one, which has the
application's client and codec, is given the ledger and does the `rescue`.

All of this only saves time. Whatever it misses is recovered by heartbeats and timeouts, as without it.
"""
