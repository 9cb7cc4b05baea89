"""The administration of users. They are deactivated and never deleted, so that runs keep their authors."""

from typing import Any

from django import forms
from django.contrib.auth import password_validation
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse

from loaderui import roles
from loaderui.accounts.own import PASSWORD_HELP
from loaderui.accounts.sign_in import forget_failures
from tasks import audit
from tasks.ui import Grid, RadioCards, Request, Switch, done, posted, render_page, requires

ROLES = [(role.value, role.value) for role in roles.Role]


class UserForm(forms.Form):
    username = User._meta.get_field("username").formfield(label="User name", help_text="")
    role = forms.ChoiceField(choices=ROLES, widget=RadioCards(roles.DESCRIPTIONS), initial=roles.Role.VIEWER.value)
    password = forms.CharField(
        strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"}), help_text=PASSWORD_HELP
    )
    active = forms.BooleanField(
        required=False, widget=Switch, help_text="An inactive user can neither sign in nor use an API token."
    )

    def __init__(self, data: Any, user: User) -> None:
        super().__init__(data, initial=_facts(user))
        self.user = user
        if not user.pk:
            del self.fields["active"]
            self.fields["username"].validators += User._meta.get_field("username").validators[:1]
            return
        del self.fields["username"]
        password = self.fields["password"]
        password.required, password.label = False, "New password"
        password.help_text = f"Leave it empty to keep the current one. {PASSWORD_HELP}"

    def clean_username(self) -> str:
        name: str = User.normalize_username(self.cleaned_data["username"])
        if User.objects.filter(username__iexact=name).exists():
            raise forms.ValidationError("Another user has this name.")
        return name

    def clean_password(self) -> str:
        if password := str(self.cleaned_data["password"]):
            password_validation.validate_password(password)
        return password

    @transaction.atomic
    def save(self, editor: User) -> None:
        user, values, before = self.user, self.cleaned_data, _facts(self.user)
        user.username = values.get("username", user.username)
        user.is_active = values.get("active", user.is_active)
        # A superuser made on the command line counts as an Admin, whatever their group.
        user.is_superuser = False
        if values.get("password"):
            user.set_password(values["password"])
            forget_failures(user.username)
        user.save()
        roles.assign(user, roles.Role(values["role"]))
        after = _facts(user) | ({"password": "set anew"} if values.get("password") else {})
        audit.record(editor, "changed" if before else "created", "user", user.username, audit.difference(before, after))


def _facts(user: User) -> dict[str, Any]:
    return {"role": str(roles.role_of(user) or ""), "active": user.is_active} if user.pk else {}


@requires("auth.change_user")
def users(request: Request) -> HttpResponse:
    rows = [{"user": user, **_facts(user)} for user in User.objects.prefetch_related("groups")]
    if role := request.GET.get("role"):
        rows = [row for row in rows if row["role"] == role]
    sorts = {"name": "user__username", "role": "role", "active": "active", "seen": "user__last_login"}
    grid = Grid(request, rows, sorts, default="name", search=["user__username"])
    return render_page(request, "accounts/users.html", {"grid": grid, "roles": ROLES}, "users")


@requires("auth.change_user")
def edit_user(request: Request, pk: int | None = None) -> HttpResponse:
    # Nobody edits themselves, so an active Admin always remains.
    user = User() if pk is None else get_object_or_404(User.objects.exclude(pk=request.user.pk), pk=pk)
    form = UserForm(posted(request), user)
    if form.is_valid():
        form.save(request.user)
        return done(request, reverse("users"), f"Saved {user.username}.")
    return render(request, "accounts/user.html", {"form": form, "edited": user})


urlpatterns = [
    path("users/", users, name="users"),
    path("users/new/", edit_user, name="user_new"),
    path("users/<int:pk>/", edit_user, name="user_edit"),
]
