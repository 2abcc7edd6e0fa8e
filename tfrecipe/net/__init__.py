"""Handle HTTP, credentials, mirrors, resumable downloads and PyPI's simple index."""
