"""Export a CycloneDX bill of materials: every locked component, with its hashes and patches."""

import json
import uuid
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from tfrecipe.environment.exports.base import ExportContext
from tfrecipe.lockfile.model import Node
from tfrecipe.lockfile.pins import CondaPin, FilePin, FolderPin, GitPin, ImagePin, PatchPin, PypiPin, UrlPin
from tfrecipe.net.auth import without_login

Json = dict[str, Any]
_TYPES = {"system": "container", "driver": "device-driver", "python": "platform", "tensorflow": "framework"}


def cyclonedx(export: ExportContext) -> str:
    """Return the bill of materials as JSON. Components that only builds use have the scope `excluded`."""
    components: dict[str, Json] = {}
    dependencies = {"recipe": [f"component:{name}" for name in export.nodes]}
    for name, node in export.lock.components.items():
        parts = [*_packages(node), *_further_files(name, node), *_wheels(name, export)]
        own = {"type": _TYPES.get(node.role or "", "library"), "bom-ref": f"component:{name}", "name": name}
        for part in [own | _describe(node), *parts]:
            known = components.setdefault(part["bom-ref"], part | {"scope": "excluded"})
            if name in export.nodes:
                known["scope"] = "required"
        needs = [f"component:{need}" for need in (*node.needs, *node.run_needs)]
        dependencies[own["bom-ref"]] = [*needs, *(part["bom-ref"] for part in parts)]
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, f"{export.generation.lock} {export.name!a}").urn,
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "tfrecipe"}]},
            "component": {"type": "application", "bom-ref": "recipe", "name": export.name},
        },
        "components": list(components.values()),
        "dependencies": [{"ref": ref, "dependsOn": sorted(set(on))} for ref, on in dependencies.items()],
    }
    return json.dumps(document, indent=2) + "\n"


def _describe(node: Node) -> Json:
    source, properties = node.source, {"source": node.source.kind} if node.source else {}
    facts: Json = {"version": node.version}
    if isinstance(source, FilePin | ImagePin):
        facts["hashes"] = _hashes(source.sha256)
    if isinstance(source, UrlPin):
        facts["externalReferences"] = _references("distribution", source.urls)
    if isinstance(source, ImagePin):
        properties["image"] = source.image
    if isinstance(source, GitPin | FolderPin) and source.tree:
        properties["tree-sha256"] = source.tree
    if isinstance(source, GitPin):
        facts["externalReferences"] = _references("vcs", [source.url])
        properties["commit"] = source.commit or source.rev
    if node.patches:
        facts["pedigree"] = {
            "patches": [{"type": "unofficial", "diff": {"url": _place(patch)}} for patch in node.patches]
        }
    facts["properties"] = [{"name": f"tfrecipe:{name}", "value": value} for name, value in properties.items()]
    return {name: value for name, value in facts.items() if value}


def _packages(node: Node) -> Iterator[Json]:
    if isinstance(node.source, PypiPin):
        for file in node.source.files:
            purl = f"pkg:pypi/{file.project}@{quote(file.version)}?file_name={quote(file.filename)}"
            if file.index and "://" in file.index.location:
                purl += f"&repository_url={quote(file.index.location, safe='')}"
            yield _package(file.project, file.version, purl, file.sha256)
    elif isinstance(node.source, CondaPin):
        for package in node.source.files:
            name, version, build = map(quote, package.parts)
            channel = quote(package.channel or "conda-forge", safe="")
            purl = f"pkg:conda/{name}@{version}?build={build}&channel={channel}&subdir={package.subdir}"
            yield _package(package.name, package.version, purl, package.sha256)


def _package(name: str, version: str, purl: str, sha256: str) -> Json:
    return {
        "type": "library",
        "bom-ref": purl,
        "name": name,
        "version": version,
        "purl": purl,
        "hashes": _hashes(sha256),
    }


def _further_files(name: str, node: Node) -> Iterator[Json]:
    """Yield a component's patches, updates and Bazel downloads as files.

    Patches are included because a CycloneDX pedigree has no place for their hashes.
    """
    for index, patch in enumerate(node.patches):
        yield _file(f"patch:{name}:{index}", patch.name, patch.sha256, patch.urls)
    for index, update in enumerate(node.updates):
        yield _file(f"update:{name}:{index}", update.filename, update.sha256, update.urls)
    for repository, pin in node.externals.items():
        file = _file(f"external:{name}:{repository}", repository, pin.sha256, (*pin.urls, *pin.declared))
        yield file | (_describe(Node(source=pin.source)) if pin.source else {})


def _wheels(name: str, export: ExportContext) -> Iterator[Json]:
    if entry := export.entries.get(name):
        for wheel in entry.wheels:
            item = entry.manifest[str(wheel.relative_to(entry.path))]
            yield _file(f"wheel:{name}:{wheel.name}", wheel.name, item.content, ())


def _file(ref: str, name: str, sha256: str | None, urls: Iterable[str]) -> Json:
    facts = {"hashes": _hashes(sha256), "externalReferences": _references("distribution", urls)}
    return {"type": "file", "bom-ref": ref, "name": name} | {
        key: value for key, value in facts.items() if value
    }


def _hashes(sha256: str | None) -> list[Json]:
    return [{"alg": "SHA-256", "content": sha256}] if sha256 else []


def _place(patch: PatchPin) -> str:
    return quote(patch.path) if patch.path else _iri(patch.urls[0])


def _references(kind: str, urls: Iterable[str]) -> list[Json]:
    return [{"type": kind, "url": _iri(url)} for url in urls]


def _iri(url: str) -> str:
    """Quote a location without its credentials. A git location may be a path, or host:path."""
    return quote(without_login(url), safe=":/?#@!$&'()*+,;=%" if "://" in url else "/")
