"""The one workflow that serves every agent. It runs no user code and reads no worker's registry."""
