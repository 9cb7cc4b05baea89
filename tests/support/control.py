"""The control database of tests that run inside the pytest process, and users for them."""

import os

import pytest
from django.conf import settings
from django.contrib.auth import get_user_model
from django.test import Client

from loaderui import roles
from tests.support.servers import start_postgres

USER_PASSWORD = "correct-horse-7"


@pytest.fixture(scope="session", autouse=True)
def subprocesses_share_the_home():
    """The test settings would give a subprocess a new home; the product's settings find this one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_SETTINGS_MODULE", "loaderui.settings")
        yield


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """Replaces pytest-django's suffix for each xdist worker, which already has a home and a server of its own."""
    if not settings.ON_POSTGRES:
        yield
        return
    # Change capture waits for every open transaction of its source's server, and a test runs inside one.
    with start_postgres() as server:
        database = settings.DATABASES["default"]
        database.update(HOST=server.host, PORT=server.port, USER=server.user, PASSWORD=server.password)
        os.environ["LOADERUI_DATABASE_URL"] = server.url_with_password.removesuffix(server.name) + database["NAME"]
        yield


def make_user(role):
    """The user named after a role ("viewer", "operator", "designer" or "admin"), created at first use."""
    users = get_user_model().objects
    user = users.filter(username=role.lower()).first()
    if user is None:
        user = users.create_user(role.lower(), password=USER_PASSWORD)
        roles.assign(user, roles.Role(role.title()))
    return user


@pytest.fixture
def user_as(db):
    return make_user


@pytest.fixture
def client_as(db):
    """`client_as("Operator")` is a test client signed in with that role. Its user is `.user`."""

    def sign_in(role):
        client = Client()
        client.user = make_user(role)
        client.force_login(client.user)
        return client

    return sign_in
