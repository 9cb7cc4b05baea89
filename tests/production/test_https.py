PAGE = """
from django.test import Client
proxy = Client(headers={"host": "loader.example.com"})
plain = proxy.get("/sign-in/")
page = proxy.get("/sign-in/", headers={"x-forwarded-proto": "https"})
print(plain.status_code, plain["Location"], page.status_code, page.cookies["loaderui_csrf"]["secure"])
print(page["Strict-Transport-Security"])
print(page["Content-Security-Policy"])
"""


def test_behind_https_the_deployment_check_is_clean_and_pages_carry_a_strict_policy(loaderui):
    loaderui.env["LOADERUI_PUBLIC_URL"] = "https://loader.example.com"

    check = loaderui.command("check", "--deploy", "--fail-level=WARNING")
    statuses, transport, policy = loaderui.python(PAGE).splitlines()

    assert (check.returncode, check.stdout) == (0, "System check identified no issues (0 silenced).\n"), check.stderr
    assert statuses == "301 https://loader.example.com/sign-in/ 200 True"
    assert transport.startswith("max-age=31536000")
    assert "default-src 'self'" in policy
    assert "unsafe" not in policy
