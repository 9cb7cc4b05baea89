"""The wizard for mapping tasks and dynamic mapping tasks."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse

from tasks import save
from tasks.errors import Refused
from tasks.forms.task_wizard import STEPS, Wizard, step_of
from tasks.models import Mapping, Task
from tasks.ui import Request, done, posted, requires
from tasks.views.schedules import posted_version

_NUMBERS = {str(number): number for number in range(1, len(STEPS) + 1)}
_END = len(STEPS) + 1


@requires("tasks.change_task")
def wizard(request: Request, name: str | None = None) -> HttpResponse:
    task = get_object_or_404(Task, name=name) if name else None
    if task and task.kind == Task.Kind.LOADER:
        return redirect("loader_edit", task.name)
    data = posted(request)
    forms = Wizard(data, task, request.user, request.GET)
    step, refusal = 1, None
    if data is not None:
        wanted = _NUMBERS.get(data.get("go", ""), _END)
        step = forms.first_unfinished(wanted) or wanted
    if step == _END:
        try:
            saved = save.save_task(forms.definition(), request.user, task, version=posted_version(request))
        except Refused as error:
            step, refusal = step_of(error.field) or _NUMBERS.get(request.POST.get("step", ""), 1), str(error)
        else:
            page = "task_jobs" if forms.is_dynamic and not task else "task_details"
            return done(request, reverse(page, args=[saved.name]), f"Saved {saved.name}.")
    # A step that is only now being opened is not yet wrong.
    if data is not None and step == _NUMBERS.get(data.get("go", "")) != _NUMBERS.get(data.get("step", "")):
        for form in (forms.parameters, *forms.settings.values()):
            form.errors.clear()
    context = {
        "task": task,
        "wizard": forms,
        "labels": STEPS,
        "step": step,
        "refusal": refusal,
        "version": posted_version(request) or (task and task.version),
        "has_mappings": Mapping.objects.exists(),
    }
    return render(request, "tasks/mappings/wizard.html", context)


urlpatterns = [
    path("new/task/", wizard, name="task_wizard_new"),
    path("tasks/<str:name>/wizard/", wizard, name="task_wizard"),
]
