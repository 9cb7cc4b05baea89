import json
import threading
from datetime import timedelta
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from django.urls import reverse
from django.utils import timezone

from operate import alerts, delivery, scheduler
from operate.models import Alert, Channel, Timer
from tasks.models import AuditEntry
from tests.runtime.tasks import loader
from tests.support.browser import assert_accessible
from tests.support.programs import free_port

PASSWORD = "p&ss w%41rd+/"


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
            return "250 OK"

    def sign_in(server, session, envelope, mechanism, given):
        return AuthResult(
            success=(given.login, given.password) == (b"me@example.com", PASSWORD.encode()), handled=False
        )

    box = Mailbox()
    box.port = free_port()
    server = Controller(box, hostname="127.0.0.1", port=box.port, authenticator=sign_in, auth_require_tls=False)
    server.start()
    yield box
    server.stop()


@pytest.fixture
def hook(monkeypatch):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(
                {"path": self.path, **json.loads(self.rfile.read(int(self.headers["Content-Length"])))}
            )
            self.send_response(server.status)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}/in?token=planted"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def add_channel(client_as):
    def add(name, **fields):
        reply = client_as("Admin").post(reverse("channel_new"), {"name": name, "events": alerts.Event.values} | fields)
        assert reply.status_code == 302, reply.context["form"].errors
        return Channel.objects.get(name=name)

    return add


def test_a_failure_reaches_a_mail_server_and_a_webhook_once_and_so_does_the_recovery(shop, add_channel, mailbox, hook):
    add_channel("hook", kind="webhook", url=hook.url)
    server = {"server": "127.0.0.1", "port": mailbox.port, "security": "insecure"}
    people = {"sender": "loader@example.com", "recipients": "ops+etl@example.com", "user": "me@example.com"}
    add_channel("mail", kind="email", password=PASSWORD, **server, **people)
    shop.define(loader("b"))
    shop.sql("alter table b rename to gone")

    assert [shop.run()[0] for _ in range(2)] == [1, 1]
    delivery.deliver_due()

    ((recipients, mail),), (posted,) = mailbox, hook.received
    assert (recipients, mail["Subject"]) == (["ops+etl@example.com"], "LoaderUI: t run 1 failed")
    assert (posted["path"], posted["type"], posted["title"]) == ("/in?token=planted", "failure", mail["Subject"])
    assert posted["message"].startswith("b: ")
    shop.sql("alter table gone rename to b")
    assert [shop.run()[0] for _ in range(2)] == [0, 0]
    assert [each["title"] for each in hook.received[1:]] == ["LoaderUI: t recovered"]


def test_a_broken_channel_leaves_the_run_alone_and_is_tried_again(shop, add_channel, hook):
    add_channel("hook", kind="webhook", url=hook.url, events=["warning"])
    shop.define(loader("b"))
    shop.run()
    shop.sql("alter table b drop column v")
    hook.status = 500

    assert shop.run()[0] == 3

    assert "500" in Alert.objects.get(sent=None).error
    hook.status = 200
    Alert.objects.update(due=timezone.now())
    delivery.deliver_due()
    assert Alert.objects.get(due=None).sent


def test_an_overdue_task_is_told_once(shop, add_channel, hook):
    add_channel("hook", kind="webhook", url=hook.url)
    shop.define(loader(schedule={"cron": "0 * * * *"}))
    due = Timer.objects.get().next_firing

    for hours in range(3):
        scheduler.fire_due(due + timedelta(hours=hours))
        scheduler.notice_overdue(due + timedelta(hours=hours))

    assert Alert.objects.get().title == "LoaderUI: t is overdue"


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "webhook", "url": "ftp://127.0.0.1/"},
        {"kind": "webhook", "url": "http://[broken"},
        {"kind": "service", "address": "nonsense"},
        {"kind": "email", "recipients": "nobody", "sender": "a@example.com", "server": "127.0.0.1"},
        {"kind": "same"},
    ],
)
def test_a_destination_that_cannot_work_is_refused(client_as, fields):
    reply = client_as("Admin").post(reverse("channel_new"), {"name": "x", "events": ["failure"]} | fields)

    assert reply.context["form"].errors
    assert not Channel.objects.exists()


def test_an_admin_adds_tests_edits_and_deletes_a_channel(live_server, sign_in, hook):
    page = sign_in(live_server, "Admin", reverse("alerts"))
    page.get_by_role("button", name="New channel").click()
    page.get_by_label("Name", exact=True).fill("On call")
    page.get_by_text("A JSON POST.").click()
    page.get_by_label("URL").fill(hook.url)
    assert_accessible(page)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Actions for On call").click()
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("A run ends with warnings").uncheck()
    assert "planted" not in page.content() + str(list(AuditEntry.objects.values()))
    with page.expect_navigation():
        page.get_by_role("button", name="Save").click()

    page.get_by_role("button", name="Test On call").click()

    page.get_by_text("A test was sent to On call.").wait_for()
    assert [each["title"] for each in hook.received] == ["LoaderUI: test"]
    assert "warning" not in Channel.objects.get().events
    page.get_by_role("button", name="Actions for On call").click()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("alertdialog").or_(page.get_by_role("dialog")).get_by_role("button", name="Delete").click()
    page.get_by_text("Nobody is told yet").wait_for()
