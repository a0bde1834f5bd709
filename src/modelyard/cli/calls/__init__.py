"""Calling a service through the gateway: `predict`, `chat` and `bench`."""
