"""The same agent in each library. A module's `worker(connect, queue)` builds the worker that serves it."""
