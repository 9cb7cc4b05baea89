import pytest
from django.test import Client

from loaderui.api import tokens
from tests.screens.conftest import shop  # noqa: F401


@pytest.fixture
def api_as(user_as):
    """A client that sends a new token of that role's user, and has no session."""

    def client(role):
        return Client(headers={"Authorization": f"Bearer {tokens.issue(user_as(role), 'test')}"})

    return client
