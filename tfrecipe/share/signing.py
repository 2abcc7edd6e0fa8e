"""Create and read Ed25519 keys, and sign and verify the statements that vouch for results."""

import base64
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import attrs
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tfrecipe.digest import Sha256
from tfrecipe.errors import InputError
from tfrecipe.schema.types import NodeName
from tfrecipe.text import display_path

_PREFIX = "ed25519:"


@attrs.frozen(kw_only=True)
class Statement:
    """States that an archive holds the result with a given key, and records how the result was built."""

    key: str = attrs.field(validator=attrs.validators.matches_re("[0-9a-f]{32}"))
    name: NodeName
    sha256: Sha256
    size: int
    record: dict[str, Any]
    signer: str = ""
    signature: str = ""

    @property
    def signed_bytes(self) -> bytes:
        """Return the bytes that the signature covers."""
        # The prefix keeps a signature made for another purpose from being accepted for a statement.
        facts = [self.key, self.name, self.sha256, self.size, self.record]
        return b"tfrecipe result 1\n" + json.dumps(facts, sort_keys=True, separators=(",", ":")).encode()

    def why_untrusted(self, trusted: Collection[str]) -> str | None:
        """Return the reason not to trust this statement, or None if a trusted key has validly signed it."""
        if not self.signature:
            return "it is not signed"
        if self.signer not in trusted:
            return f"it is signed by {self.signer[:80]!r}, which is not among `trusted_keys`"
        try:
            public = Ed25519PublicKey.from_public_bytes(base64.b64decode(self.signer.removeprefix(_PREFIX)))
            public.verify(base64.b64decode(self.signature), self.signed_bytes)
        except (InvalidSignature, ValueError):
            return "its signature does not fit, so it was changed after it was signed"
        return None


@attrs.frozen
class Signer:
    """Signs statements with a secret Ed25519 key."""

    _secret: Ed25519PrivateKey

    @classmethod
    def create(cls, file: Path) -> "Signer":
        """Generate a key and write it to a new file that only its owner can read."""
        secret = Ed25519PrivateKey.generate()
        pem = secret.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            hint = "Choose another name. A key that is replaced cannot be had again."
            raise InputError("exists", f"{display_path(file)} exists already", hint) from None
        with open(descriptor, "wb") as output:
            output.write(pem)
        return cls(secret)

    @classmethod
    def read(cls, file: Path) -> "Signer":
        """Load a secret key from a PEM file that has no passphrase."""
        hint = "Name the secret file that `tfrecipe cache keygen` wrote."
        try:
            secret = serialization.load_pem_private_key(file.read_bytes(), None)
        except OSError as error:
            raise InputError(
                "bad-key", f"cannot read {display_path(file)}: {error.strerror}", hint
            ) from error
        except (ValueError, TypeError, UnsupportedAlgorithm):
            secret = None
        if not isinstance(secret, Ed25519PrivateKey):
            raise InputError(
                "bad-key", f"{display_path(file)} is no Ed25519 secret key without a passphrase", hint
            )
        return cls(secret)

    @property
    def public(self) -> str:
        """Return the public key, in the form that `trusted_keys` takes."""
        return _PREFIX + base64.b64encode(self._secret.public_key().public_bytes_raw()).decode()

    def sign(self, statement: Statement) -> Statement:
        """Return a copy of a statement with this key's signature."""
        signature = base64.b64encode(self._secret.sign(statement.signed_bytes)).decode()
        return attrs.evolve(statement, signer=self.public, signature=signature)
