"""Secrets are encrypted with the current secret key, and can be read with any that it replaced."""

import base64
import hmac
from typing import TYPE_CHECKING

from django.conf import settings

from tasks.errors import Refused

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet


def encrypt(text: str) -> str:
    return _cipher().encrypt(text.encode()).decode()


def decrypt(token: str) -> str:
    from cryptography.fernet import InvalidToken

    try:
        return _cipher().decrypt(token).decode()
    except InvalidToken:
        raise Refused(
            "A stored secret cannot be read with this secret key. Restore secret.key, or enter the secret again."
        ) from None


def rotate(token: str) -> str:
    """The same secret under the current key."""
    return encrypt(decrypt(token))


def _cipher() -> MultiFernet:
    # Most commands meet no secret, and need not pay for this import.
    from cryptography.fernet import Fernet, MultiFernet

    keys = (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    derived = (hmac.digest(key.encode(), b"loaderui stored secrets", "sha256") for key in keys)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in derived])
