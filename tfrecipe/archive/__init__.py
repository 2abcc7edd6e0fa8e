"""Unpack archives and apply patches, without ever writing outside the destination."""
