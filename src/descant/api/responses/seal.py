"""`encrypted_content`: reasoning that a client carries for us, and can neither read nor change."""

import base64

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV


class Seal:
    """AES-SIV, under which an item seals to the same text each time that it is shown."""

    def __init__(self, key: bytes | None = None) -> None:
        self._cipher = AESSIV(key or AESSIV.generate_key(512))

    def close(self, item_id: str, text: str) -> str:
        sealed = self._cipher.encrypt(f"{item_id}\n{text}".encode(), None)
        return base64.urlsafe_b64encode(sealed).decode()

    def open(self, sealed: str) -> str | None:
        """`None` for what another server sealed."""
        try:
            plain = self._cipher.decrypt(base64.urlsafe_b64decode(sealed), None)
        except (InvalidTag, ValueError):
            return None
        return plain.decode().partition("\n")[2]
