"""Probes of this machine: its driver, cards, libraries, disks and namespaces."""
