from django.conf import settings
from django.db import models


class ApiToken(models.Model):
    """Lets a program act as its user. Only a digest is kept, so a copy of the database grants nothing."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    ending = models.CharField(max_length=4)
    created = models.DateTimeField(auto_now_add=True)
    last_used = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class SignInAttempt(models.Model):
    """A sign-in that has not succeeded. The name is a digest, since people type passwords into that field too."""

    name_digest = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return f"{self.address} at {self.at}"


class Preferences(models.Model):
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    time_zone = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return self.time_zone
