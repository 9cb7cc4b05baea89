from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path, reverse

from tasks import save
from tasks.definitions import EnvironmentDefinition
from tasks.models import Environment
from tasks.ui import Request, SchemaForm, done, posted, requires
from tasks.views.refusals import shown_in, version_field


class EnvironmentForm(SchemaForm[EnvironmentDefinition]):
    version = version_field()


@requires("tasks.change_connectionpoint")
def environment(request: Request) -> HttpResponse:
    row = Environment.current()
    form = EnvironmentForm(
        EnvironmentDefinition, posted(request), current=row.definition, initial={"version": row.version}
    )
    if form.is_valid():
        with shown_in(form):
            save.save_environment(form.value, request.user, version=form.cleaned_data["version"])
            return done(request, reverse("environment"), "Saved. The limits apply to runs that start from now on.")
    return render(request, "tasks/environment.html", {"form": form})


urlpatterns = [path("limits/", environment, name="environment")]
