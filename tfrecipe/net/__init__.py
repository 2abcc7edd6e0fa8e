"""HTTP, credentials, mirrors, resumed transfers and the simple index of PyPI."""
