"""Examine wheels, logs and the host, to say what is wrong and how to fix it."""
