from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from django import forms
from django.core.validators import validate_email

from operate.alerts import Event
from operate.models import Channel
from tasks.secrets import encrypt
from tasks.ui import RadioCards, show_when

KINDS = {"email": "Email", "service": "Slack or Teams", "webhook": "Webhook"}
_ABOUT = {
    "email": "Through your mail server.",
    "service": "Or any other service of Apprise.",
    "webhook": "A JSON POST.",
}
_ICONS = {"email": "mail", "service": "bell", "webhook": "code", "same": "lock"}
_NEEDS = {"email": ("recipients", "sender", "server"), "service": ("address",), "webhook": ("url",)}
_SECURITY = {"starttls": "STARTTLS", "ssl": "TLS", "insecure": "None"}


def _for[F: forms.Field](kind: str, field: F) -> F:
    field.required = False
    return show_when(field, "kind", kind)


def _secret() -> forms.PasswordInput:
    return forms.PasswordInput({"autocomplete": "new-password"})


class ChannelForm(forms.ModelForm):  # type: ignore[type-arg]
    """A destination may hold a password or be one, so it is never shown again."""

    kind = forms.ChoiceField(label="Destination", choices=KINDS, initial="email", widget=RadioCards(_ABOUT, _ICONS))
    recipients = _for("email", forms.CharField(label="To", help_text="Separate addresses with commas."))
    sender = _for("email", forms.EmailField(label="From"))
    server = _for("email", forms.RegexField(r"^[\w.-]+$", label="Mail server"))
    port = _for("email", forms.IntegerField(min_value=1, max_value=65535, initial=587))
    security = _for("email", forms.ChoiceField(choices=_SECURITY))
    user = _for("email", forms.CharField(label="User name"))
    password = _for("email", forms.CharField(strip=False, widget=_secret()))
    address = _for("service", forms.CharField(help_text="The service's incoming webhook, or an Apprise URL."))
    url = _for("webhook", forms.CharField(label="URL", help_text="It receives title, message and type."))
    events = forms.MultipleChoiceField(
        label="Tell when", choices=Event.choices, initial=Event.values, widget=forms.CheckboxSelectMultiple
    )

    class Meta:
        model = Channel
        fields = ["name", "events"]

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.instance.pk:
            self.fields["kind"] = forms.ChoiceField(
                label="Destination",
                choices={"same": "As it is"} | KINDS,
                initial="same",
                widget=RadioCards({"same": self.instance.shown} | _ABOUT, _ICONS),
            )

    def clean_recipients(self) -> list[str]:
        recipients: list[str] = self.cleaned_data["recipients"].replace(",", " ").replace(";", " ").split()
        for each in recipients:
            validate_email(each)
        return recipients

    def clean(self) -> dict[str, Any]:
        super().clean()
        given = self.cleaned_data
        needs = _NEEDS.get(given.get("kind", ""), ())
        for name in needs:
            if not given.get(name) and name not in self.errors:
                self.add_error(name, "This field is required.")
        if needs and not self.errors:
            self._set_destination(given, needs[-1])
        return given

    def _set_destination(self, given: dict[str, Any], field: str) -> None:
        import apprise  # It loads over a hundred plug-ins.

        try:
            destination = {"email": _email, "webhook": _webhook}.get(given["kind"], lambda _: given["address"])(given)
            service = apprise.Apprise.instantiate(destination)
        except ValueError:
            service = None
        if service is None:
            self.add_error(field, "This address is not understood. Copy all of it, from its scheme to its end.")
            return
        self.instance.destination = encrypt(destination)
        self.instance.shown = {
            "email": f"Email to {', '.join(given['recipients'])}",
            "webhook": f"Webhook at {service.host}",
        }.get(given["kind"], str(service.service_name))


def _email(given: dict[str, Any]) -> str:
    security = given["security"] or "starttls"
    query = {"from": given["sender"], "to": ",".join(given["recipients"]), "smtp": given["server"], "mode": security}
    query |= {"format": "text", "user": given["user"], "pass": given["password"]}
    filled = urlencode({name: value for name, value in query.items() if value}, quote_via=quote)
    port = f":{given['port']}" if given["port"] else ""
    return f"{'mailto' if security == 'insecure' else 'mailtos'}://{given['server']}{port}?{filled}"


def _webhook(given: dict[str, Any]) -> str:
    url = urlsplit(str(given["url"]))
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError
    # Apprise takes a query for its own settings, and passes on only the parameters that begin with a minus.
    query = "&".join(f"-{pair}" for pair in url.query.split("&") if pair)
    return url._replace(scheme=url.scheme.replace("http", "json"), query=query, fragment="").geturl()
