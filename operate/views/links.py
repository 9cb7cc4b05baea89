from django.urls import reverse

from operate.models import Run


def run_url(run: Run) -> str:
    """A preview has no number, so its page goes by id."""
    return (
        reverse("run_by_id", args=[run.pk]) if run.preview else reverse("run_details", args=[run.task.name, run.number])
    )
