"""Sending alerts, through Apprise."""

import logging
from datetime import timedelta

from django.utils import timezone

from operate.alerts import Event
from operate.models import Alert, Channel
from tasks.errors import Refused
from tasks.secrets import decrypt

logger = logging.getLogger(__name__)
# Its messages can quote a destination, which is a secret.
logging.getLogger("apprise").propagate = False

SECONDS = 15
# The waits before each further try. The first is longer than a send can take, so two senders never overlap.
WAITS = (timedelta(minutes=2), timedelta(minutes=10), timedelta(hours=1))
_TONES = {Event.FAILURE: "failure", Event.RECOVERY: "success", "test": "info"}


def deliver_due() -> None:
    for alert in Alert.objects.filter(due__lte=timezone.now()).select_related("channel").order_by("pk"):
        this = Alert.objects.filter(pk=alert.pk)
        again = timezone.now() + WAITS[alert.attempts] if alert.attempts < len(WAITS) else None
        if not this.filter(attempts=alert.attempts).update(attempts=alert.attempts + 1, due=again):
            continue
        if error := send(alert.channel, alert.event, alert.title, alert.body):
            logger.warning("An alert did not reach %s: %s", alert.channel, error)
            this.update(error=error)
        else:
            this.update(due=None, sent=timezone.now(), error="")


def send(channel: Channel, event: str, title: str, body: str) -> str | None:
    """Returns what went wrong, if anything."""
    import apprise  # It loads over a hundred plug-ins.

    try:
        destination = decrypt(channel.destination)
    except Refused as error:
        return str(error)
    notifier = apprise.Apprise(asset=apprise.AppriseAsset(app_id="LoaderUI", app_desc="LoaderUI"))
    if not notifier.add(destination):
        return "The destination is not understood."
    tone = apprise.NotifyType(_TONES.get(event, "warning"))
    result = notifier.notify(body, title, tone, apprise.NotifyFormat.TEXT, timeout=SECONDS, log_level=logging.WARNING)
    return None if result else " ".join(entry.message for entry in result.logs())[:500] or "There was no answer."
