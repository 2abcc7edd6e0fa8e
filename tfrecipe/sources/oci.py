"""Pull OCI images by digest, without a container engine."""

import json
import re
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

import attrs

from tfrecipe.catalog.providers import load_providers
from tfrecipe.digest import Sha256, hash_bytes
from tfrecipe.errors import FetchError, redacted
from tfrecipe.lockfile.pins import ImagePin, Pin
from tfrecipe.net.http import TransferError
from tfrecipe.recipe.model import Component
from tfrecipe.schema.types import PARSERS, ImageName
from tfrecipe.sources.base import Context, Fetchable, PinOptions, SourceKind, UnpackTarget
from tfrecipe.sources.download import Download
from tfrecipe.store.store import Store

T = TypeVar("T")

ROOT, VARIABLES = "root", "variables.json"
# Without these, a registry answers 404 or converts the manifest, which changes its digest.
_ACCEPT = ", ".join(
    f"application/vnd.{kind}+json"
    for kind in (
        "oci.image.index.v1",
        "oci.image.manifest.v1",
        "docker.distribution.manifest.list.v2",
        "docker.distribution.manifest.v2",
    )
)
_DOCKER_HUB = "https://registry-1.docker.io/"
# These mount points cannot be created later, when the root is read-only.
_MOUNT_FOLDERS = ("tfrecipe", "tmp", "proc", "dev", "sys", "etc", "var/tmp")
_MOUNT_FILES = ("etc/passwd", "etc/group", "etc/hosts", "etc/resolv.conf")


class ImageSource(SourceKind[ImagePin]):
    """Turns a pinned image into a root file system."""

    def inputs(self, pin: ImagePin, context: Context) -> Sequence[Fetchable]:
        """List the image, with its manifests and layers, as one input."""
        return [_Image(pin)]

    def unpack(self, pin: ImagePin, placement: UnpackTarget, context: Context) -> None:
        """Apply the layers, add the sandbox's mount points, and save the image's environment variables."""
        from tfrecipe.archive.layers import RootWriter, apply_layer
        from tfrecipe.archive.unpack import archive_errors

        store, root = context.store, placement.staging.path / ROOT
        (config, _), *layers = _Image(pin).blobs(lambda sha256: store.download(sha256).read_bytes())
        for layer, _ in layers:
            apply_layer(store.download(layer), root, f"the layer {layer[:12]} of {pin.image}")
        writer = RootWriter(root)
        with archive_errors(pin.image):
            for folder in _MOUNT_FOLDERS:
                writer.locate(f"{folder}/any")
            for name in _MOUNT_FILES:
                if (path := Path(writer.locate(name))).is_symlink() or not path.exists():
                    writer.file(name, BytesIO(), executable=False)
        try:
            settings = (json.loads(store.download(config).read_bytes()).get("config") or {}).get("Env") or []
            variables = dict(setting.partition("=")[::2] for setting in settings)
        except (ValueError, TypeError, AttributeError) as error:
            raise FetchError(
                "bad-image", f"the configuration of {pin.image} is damaged", "Pin another image."
            ) from error
        (placement.staging.path / VARIABLES).write_text(json.dumps(variables))


@attrs.frozen
class _Image:
    pin: ImagePin

    @property
    def id(self) -> str:
        return f"image {self.pin.sha256}"

    @property
    def name(self) -> str:
        return f"{self.pin.image}@sha256:{self.pin.sha256}"

    @property
    def size(self) -> int | None:
        return self.pin.size

    def blobs(self, read: Callable[[Sha256], bytes]) -> list[tuple[Sha256, int]]:
        """List the configuration blob, then the layers from the bottom up. `read` loads a manifest."""
        assert self.pin.sha256
        try:
            manifest = json.loads(read(self.pin.sha256))
            if "manifests" in manifest:
                manifest = json.loads(read(_digest(self._for_this_platform(manifest["manifests"]))))
            return [(_digest(blob), int(blob["size"])) for blob in (manifest["config"], *manifest["layers"])]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            message = f"{self.name} has no OCI or Docker schema 2 manifest"
            raise FetchError("bad-image", message, "Pin another image.") from error

    def _for_this_platform(self, manifests: list[dict[str, Any]]) -> dict[str, Any]:
        for manifest in manifests:
            platform = manifest.get("platform", {"os": "linux", "architecture": "amd64"})
            if (platform.get("os"), platform.get("architecture")) == ("linux", "amd64"):
                return manifest
        raise FetchError("bad-image", f"{self.name} has no image for linux/amd64", "Pin another image.")

    def is_fetched(self, store: Store) -> bool:
        try:
            blobs = self.blobs(lambda sha256: store.download(sha256).read_bytes())
        except FileNotFoundError:
            return False
        return all(store.download(sha256).is_file() for sha256, _ in blobs)

    def parts(self, store: Store) -> list[Path]:
        manifests = []

        def read(sha256: Sha256) -> bytes:
            manifests.append(store.download(sha256))
            return manifests[-1].read_bytes()

        blobs = [store.download(sha256) for sha256, _ in self.blobs(read)]
        return [*manifests, *blobs]

    def measure(self, context: Context) -> int | None:
        if self.size is not None:
            return self.size
        try:
            return sum(
                size for _, size in self.blobs(_Registry(self.pin.image, context, retry=False).manifest)
            )
        except FetchError:
            return None

    def why_unreachable(self, context: Context) -> str | None:
        try:
            self.blobs(_Registry(self.pin.image, context, retry=False).manifest)
        except FetchError as error:
            return f"{error.message}\n  {error.hint}"
        return None

    def fetch(self, context: Context) -> None:
        registry = _Registry(self.pin.image, context)

        def keep_manifest(sha256: Sha256) -> bytes:
            data = registry.manifest(sha256)
            with context.store.scratch() as scratch:
                (scratch / "manifest").write_bytes(data)
                context.store.keep_download(scratch / "manifest", sha256)
            return data

        for sha256, size in self.blobs(keep_manifest):
            if not registry.by_hash(sha256, size):
                registry.blob(sha256, size).fetch(context)


def _digest(descriptor: dict[str, Any]) -> Sha256:
    return Sha256(PARSERS[Sha256](descriptor["digest"]))


def pin_image(component: Component, previous: Pin | None, pinning: PinOptions) -> ImagePin:
    """Pin an image to the digest in the recipe, or in the previous lock, or else to its tag's digest now."""
    assert component.image
    name, _, digest = component.image.partition("@sha256:")
    pin = ImagePin(image=ImageName(name), sha256=Sha256(digest) or None)
    old = previous if isinstance(previous, ImagePin) and previous.image == name else None
    if pin.sha256:
        # A locked image stays as it is, with or without a size.
        return old if old and old.sha256 == pin.sha256 else attrs.evolve(pin, size=_known_size(pin.sha256))
    if old and (old.sha256 or pinning.checking):
        return old
    pinning.raise_if_check_only(f"{name} has no digest yet")
    try:
        return attrs.evolve(pin, sha256=hash_bytes(_Registry(name, pinning.context).manifest(None)))
    except FetchError:
        if old or pinning.allow_pending:
            return attrs.evolve(pin, pending=f"the registry of {name} could not be reached")
        raise


def _known_size(sha256: Sha256) -> int | None:
    return next((image.size for image in load_providers().image if image.image.endswith(sha256)), None)


class _Registry:
    def __init__(self, image: str, context: Context, retry: bool = True) -> None:
        self.image, self.context, self.retry = image, context, retry
        host, _, path = image.partition("/")
        if not path or not re.search(r"[.:]|^localhost$", host):
            host, path = "docker.io", image
        repository, _, tag = path.partition(":")
        self.tag = tag or "latest"
        if host == "docker.io":
            base, repository = _DOCKER_HUB, repository if "/" in repository else f"library/{repository}"
        else:
            is_local = re.fullmatch(r"(localhost|127(\.\d+){3})(:\d+)?", host)
            base = f"{'http' if is_local else 'https'}://{host}/"
        self.url = f"{context.settings.image_url or base}v2/{repository}"

    def by_hash(self, sha256: Sha256, size: int | None) -> bool:
        """Try the by-hash mirrors for a manifest or blob, and return whether the store now has it."""
        name = f"{self.image}, part {sha256[:12]}"
        return Download(name=name, sha256=sha256, size=size, mirrors=list).fetch_by_hash(self.context)

    def manifest(self, sha256: Sha256 | None) -> bytes:
        if sha256 and self.by_hash(sha256, None):
            return self.context.store.download(sha256).read_bytes()
        url = f"{self.url}/manifests/{f'sha256:{sha256}' if sha256 else self.tag}"
        data = self._with_token(url, lambda headers: self._get(url, {**headers, "Accept": _ACCEPT}))
        if sha256 and (found := hash_bytes(data)) != sha256:
            message = redacted(
                f"{url} is not the pinned manifest: expected sha256 {sha256}, received {found}"
            )
            raise FetchError(
                "hash-mismatch", message, "Nothing was kept. Use another registry, through `image_url`."
            )
        return data

    def blob(self, sha256: Sha256, size: int) -> Download:
        url = f"{self.url}/blobs/sha256:{sha256}"

        def admitted(headers: dict[str, str]) -> dict[str, str]:
            with self.context.network.open(url, headers):
                return headers

        # Each blob gets a new token, because a token lasts only for minutes.
        headers = self._with_token(
            url, lambda headers: self.context.network.retrying(url, lambda: admitted(headers))
        )
        name = f"{self.image}, part {sha256[:12]}"
        return Download(name=name, sha256=sha256, size=size, mirrors=lambda: [url], headers=headers)

    def _get(self, url: str, headers: dict[str, str]) -> bytes:
        if self.retry:
            return self.context.network.get(url, headers).content
        return self.context.network.get_once(url, headers, timeout=5).content

    def _with_token(self, url: str, request: Callable[[dict[str, str]], T]) -> T:
        """Make a request, and once more with a token if the registry says where to get one."""
        try:
            try:
                return request({})
            except TransferError as error:
                if error.status != 401 or not error.challenge.lower().startswith("bearer"):
                    raise
                parameters = dict(re.findall(r'(\w+)="([^"]*)"', error.challenge))
                service = f"{parameters.pop('realm')}?{urlencode(parameters)}"
                # After a redirect the challenge is another host's, which must not get the registry's login.
                login = self.context.network.credentials.for_token_service(
                    error.challenger, self.context.settings.rewritten(service)
                )
                answer = json.loads(self._get(service, login))
                return request({"Authorization": f"Bearer {answer.get('token') or answer['access_token']}"})
        except (TransferError, ValueError, KeyError, AttributeError) as error:
            hint = "Check the network and ~/.netrc, or set `image_url` to a registry that has the image."
            raise FetchError(
                "fetch-failed", redacted(f"cannot fetch the image {self.image}: {url}: {error}"), hint
            ) from error
