"""The Admin's page of alert channels."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse
from django.views.decorators.http import require_GET, require_POST

from operate import delivery
from operate.alerts import Event
from operate.models import Alert, Channel
from operate.views.channel_form import ChannelForm
from tasks import audit
from tasks.ui import Request, done, posted, render_page, requires

ADMIN = "auth.change_user"
RECENT = 20
_SHORT = dict(zip(Event.values, ("Failure", "Warning", "Recovery", "Overdue", "Growing WAL"), strict=True))


@require_GET
@requires(ADMIN)
def alerts(request: Request) -> HttpResponse:
    channels = [(each, [_SHORT[event] for event in each.events]) for each in Channel.objects.order_by("name")]
    recent = Alert.objects.select_related("channel").order_by("-pk")[:RECENT]
    return render_page(request, "operate/alerts.html", {"channels": channels, "recent": recent}, "recent")


@requires(ADMIN)
def channel(request: Request, pk: int | None = None) -> HttpResponse:
    existing = get_object_or_404(Channel, pk=pk) if pk else None
    before = _spec(existing)
    form = ChannelForm(posted(request), instance=existing)
    if not form.is_valid():
        return render(request, "operate/channel.html", {"form": form})
    with transaction.atomic():
        saved = form.save()
        change = audit.difference(before, _spec(saved))
        audit.record(request.user, "changed" if existing else "created", "alert channel", saved.name, change)
    return done(request, reverse("alerts"), f"Saved {saved.name}.")


@require_POST
@requires(ADMIN)
def channel_test(request: Request, pk: int) -> HttpResponse:
    found = get_object_or_404(Channel, pk=pk)
    if error := delivery.send(found, "test", "LoaderUI: test", f"{request.user} sent this to try {found.name}."):
        messages.error(request, f"The test did not reach {found.name}. {error}")
    else:
        messages.success(request, f"A test was sent to {found.name}.")
    return HttpResponse(status=204) if request.htmx else done(request, reverse("alerts"))


@require_POST
@requires(ADMIN)
def channel_delete(request: Request, pk: int) -> HttpResponse:
    found = get_object_or_404(Channel, pk=pk)
    with transaction.atomic():
        audit.record(request.user, "deleted", "alert channel", found.name, audit.difference(_spec(found), {}))
        found.delete()
    return done(request, reverse("alerts"), f"Deleted {found.name}.")


def _spec(channel: Channel | None) -> dict[str, object]:
    return {"name": channel.name, "destination": channel.shown, "events": channel.events} if channel else {}


urlpatterns = [
    path("alerts/", alerts, name="alerts"),
    path("alerts/new/", channel, name="channel_new"),
    path("alerts/<int:pk>/", channel, name="channel_edit"),
    path("alerts/<int:pk>/test/", channel_test, name="channel_test"),
    path("alerts/<int:pk>/delete/", channel_delete, name="channel_delete"),
]
