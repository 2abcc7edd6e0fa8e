"""Garbage collection, listing and repair of a store's generations."""
