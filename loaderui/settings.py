"""Django's settings, from the LOADERUI_* environment variables that docs/settings.md lists."""

import os
import socket
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.utils.csp import CSP

from loaderui import home

HOME = home.locate()
RESOURCES = home.PACKAGE if home.INSTALLED else home.PACKAGE.parent
EXAMPLES = RESOURCES / "examples"
STATE_URL = os.environ.get("LOADERUI_STATE_URL") or str(HOME / "state")
PUBLIC_URL = os.environ.get("LOADERUI_PUBLIC_URL", "").rstrip("/")
DEBUG = os.environ.get("LOADERUI_DEBUG") == "1"
SECRET_KEY, *SECRET_KEY_FALLBACKS = os.environ.get("LOADERUI_SECRET_KEY", "").split() or home.secret_keys(HOME)


def _count(name: str, default: int, most: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal() or not 1 <= int(text) <= most:
        home.refuse(f"{name} must be a whole number from 1 to {most}, not {text!r}.")
    return int(text)


WORKERS = _count("LOADERUI_WORKERS", 4, 256)
KEEP_RUNS_DAYS = _count("LOADERUI_KEEP_RUNS_DAYS", 400, 36500)
KEEP_LOGS_DAYS = _count("LOADERUI_KEEP_LOGS_DAYS", 30, 36500)

INSTALLED_APPS = [
    "loaderui",
    "operate",
    "tasks",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "django_htmx",
    "django_q",
]

# Databases and the queue

DATABASES: dict[str, Any] = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "loaderui.sqlite3"}}
if _database_url := os.environ.get("LOADERUI_DATABASE_URL"):
    if not _database_url.startswith(("postgresql://", "postgres://", "sqlite://")):
        home.refuse("LOADERUI_DATABASE_URL must start with postgresql:// or sqlite://.")
    DATABASES["default"] = dj_database_url.parse(_database_url, conn_max_age=60, conn_health_checks=True)
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A deferred transaction that starts to write fails at once when another writer is active; an immediate one waits.
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    }
else:
    # By itself, TCP waits from a quarter of an hour to two hours for a server that has vanished.
    _patience = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 20_000}
    DATABASES["default"]["OPTIONS"] = _patience | DATABASES["default"].get("OPTIONS", {})

_DAY = 24 * 60 * 60
# Timeouts, retries and schedules are the product's own, so the queue's are switched off or set out of reach.
Q_CLUSTER = {
    "name": "loaderui",
    "orm": "default",
    "workers": WORKERS,
    "timeout": 7 * _DAY,
    "retry": 30 * _DAY,
    "max_attempts": 1,
    "ack_failures": True,
    "queue_limit": 1,
    "bulk": 1,
    "poll": 0.1,
    "guard_cycle": 0.5,
    "save_limit": -1,
    "scheduler": False,
    "log_level": "WARNING",
}

# Pages

ROOT_URLCONF = "loaderui.urls"
WSGI_APPLICATION = "loaderui.wsgi.application"
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "loaderui.api.tokens.bearer",
    "loaderui.middleware.SignInRequired",
    "loaderui.middleware.time_zone",
    "loaderui.middleware.toasts",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [RESOURCES / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.templatetags.static", "tasks.templatetags.ui"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "loaderui.navigation.context",
            ],
        },
    }
]
FORM_RENDERER = "tasks.ui.fields.Renderer"
STATIC_URL = "/static/"
# As an installed app, django-ninja would be imported by every command, for the sake of these files alone.
STATICFILES_DIRS = [RESOURCES / "static", Path(str(getattr(find_spec("ninja"), "origin", ""))).with_name("static")]
WHITENOISE_USE_FINDERS = True
USE_I18N = False
TIME_ZONE = "UTC"
# A form that selects every table of a large database posts several fields for each.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 50_000
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 << 20

# Access

AUTHENTICATION_BACKENDS = ["loaderui.backends.RoleBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign_in"
LOGIN_REDIRECT_URL = "/"
# Cookies ignore ports, so Django's usual names would clash with other programs on the same host.
SESSION_COOKIE_NAME = "loaderui_session"
CSRF_COOKIE_NAME = "loaderui_csrf"
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:"],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
    "object-src": [CSP.NONE],
}

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", socket.gethostname()]
ALLOWED_HOSTS += os.environ.get("LOADERUI_ALLOWED_HOSTS", "").replace(",", " ").split()
if PUBLIC_URL:
    _public = urlsplit(PUBLIC_URL)
    if _public.scheme not in {"http", "https"} or not _public.hostname or _public.path:
        home.refuse("LOADERUI_PUBLIC_URL must be an address without a path, such as https://loader.example.com.")
    ALLOWED_HOSTS.append(_public.hostname)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https://"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^health/?$"]
    SECURE_HSTS_SECONDS = 365 * _DAY
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

_log_level = (os.environ.get("LOADERUI_LOG_LEVEL") or "WARNING").upper()
if _log_level not in {"DEBUG", "INFO", "WARNING", "ERROR"}:
    home.refuse("LOADERUI_LOG_LEVEL must be DEBUG, INFO, WARNING or ERROR.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        **{name: {"level": _log_level} for name in ("loaderui", "operate", "tasks")},
    },
}
