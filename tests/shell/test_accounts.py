from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from loaderui import roles
from loaderui.accounts import sign_in as limits
from loaderui.models import SignInAttempt
from tasks.models import AuditEntry
from tests.support.browser import assert_accessible
from tests.support.control import USER_PASSWORD

NEW_PASSWORD = "another-horse-8"


def signs_in(name, password, **options):
    return Client(**options).post("/sign-in/", {"username": name, "password": password}).status_code == 302


def test_failed_sign_ins_lock_a_name_for_a_while(client, user_as):
    user_as("Viewer"), user_as("Admin")
    for _ in range(limits.FAILURES_FOR_A_NAME):
        assert not signs_in("viewer", "wrong")
    assert "Too many sign-ins" in client.post("/sign-in/", {"username": "viewer", "password": USER_PASSWORD}).text
    assert signs_in("admin", USER_PASSWORD)
    SignInAttempt.objects.update(at=timezone.now() - timedelta(minutes=limits.WINDOW_MINUTES, seconds=1))
    assert signs_in("viewer", USER_PASSWORD)


def test_failed_sign_ins_lock_an_address_that_tries_many_names(user_as, monkeypatch):
    user_as("Viewer")
    monkeypatch.setattr(limits, "FAILURES_FROM_AN_ADDRESS", 3)
    for name in "abc":
        assert not signs_in(name, "wrong")
    assert not signs_in("viewer", USER_PASSWORD, HTTP_X_FORWARDED_FOR="127.0.0.9")
    assert signs_in("viewer", USER_PASSWORD, REMOTE_ADDR="127.0.0.2")


def test_a_new_password_from_an_admin_lifts_the_lock_and_stays_out_of_the_audit_log(client_as, user_as):
    viewer = user_as("Viewer")
    for _ in range(limits.FAILURES_FOR_A_NAME):
        signs_in("viewer", "wrong")
    client_as("Admin").post(f"/users/{viewer.pk}/", {"role": "Viewer", "active": "on", "password": NEW_PASSWORD})
    assert signs_in("viewer", NEW_PASSWORD)
    (entry,) = AuditEntry.objects.values()
    assert NEW_PASSWORD not in str(entry)


def test_changing_a_password_ends_the_other_sessions(client_as):
    here, elsewhere = client_as("Viewer"), client_as("Viewer")
    change = {"old_password": "wrong", "new_password1": NEW_PASSWORD, "new_password2": NEW_PASSWORD}
    assert here.post("/account/password/", change).status_code == 200
    assert here.post("/account/password/", change | {"old_password": USER_PASSWORD}).status_code == 302
    assert here.get("/account/password/").status_code == 200
    assert elsewhere.get("/account/password/").status_code == 302
    assert signs_in("viewer", NEW_PASSWORD)


def test_a_chosen_time_zone_overrides_the_browsers(client_as):
    client = client_as("Admin")
    client.cookies["loaderui_zone"] = "Asia/Tokyo"
    assert "Asia/Tokyo" in client.get("/users/").text
    client.post("/account/time-zone/", {"time_zone": "Europe/Oslo"})
    client.post("/account/time-zone/", {"time_zone": "Mars/Olympus"})
    assert "Europe/Oslo" in client.get("/users/").text


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"username": "ADMIN"}, "Another user has this name"),
        ({"username": "a b"}, "valid username"),
        ({"password": "short"}, "too short"),
        ({"role": "Owner"}, "valid choice"),
    ],
)
def test_a_bad_user_is_refused(client_as, values, message):
    good = {"username": "analyst", "role": "Viewer", "password": NEW_PASSWORD}
    assert message in client_as("Admin").post("/users/new/", good | values).text
    assert User.objects.count() == 1


def test_a_deactivated_user_is_signed_out(client_as):
    operator = client_as("Operator")
    client_as("Admin").post(f"/users/{operator.user.pk}/", {"role": "Operator"})
    assert operator.get("/account/password/").status_code == 302
    assert not signs_in("operator", USER_PASSWORD)


def test_only_admins_edit_users_and_never_themselves(client_as):
    admin, designer = client_as("Admin"), client_as("Designer")
    assert designer.post(f"/users/{designer.user.pk}/", {"role": "Admin", "active": "on"}).status_code == 403
    assert admin.post(f"/users/{admin.user.pk}/", {"role": "Viewer"}).status_code == 404


def test_an_admin_creates_a_user_in_the_browser(sign_in, live_server):
    page = sign_in(live_server, "Admin", "/users/")
    page.get_by_role("button", name="New user").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("User name").fill("analyst")
    dialog.get_by_role("radio", name="Operator").check()
    dialog.get_by_label("Password").fill(NEW_PASSWORD)
    assert_accessible(page)
    dialog.get_by_role("button", name="Create user").click()
    expect(page.get_by_role("row", name="analyst")).to_contain_text("Operator")
    page.get_by_role("button", name="Dark theme").click()
    assert_accessible(page)
    assert roles.role_of(User.objects.get(username="analyst")) == roles.Role.OPERATOR
