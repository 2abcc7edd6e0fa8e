"""Run builds in isolation."""
