"""Probe this machine's driver, cards, libraries, disks and namespaces."""
