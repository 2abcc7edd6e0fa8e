"""Collect a store's garbage, and list and repair its generations."""
