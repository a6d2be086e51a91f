"""Envs over HTTP, for programs and for people. docs/serve.md describes both. The client needs no server library."""
