"""Locks a recipe of Python packages, for a Python that need not be installed."""

PYTHON = 'python = { host = true, version = "3.9" }'


def lock(lab, components, python=PYTHON, head="", code=0, error=None):
    lab.recipe(f"{head}\n[components]\n{python}\n{components}")
    return lab.cli("lock", code=code, error=error)


def pins(lab, name="libs"):
    return {file["project"]: file["version"] for file in lab.locked(name)["source"]["files"]}


def locked_file(lab, project, name="libs"):
    return next(file for file in lab.locked(name)["source"]["files"] if file["project"] == project)
