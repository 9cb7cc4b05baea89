from operate import recovery, runs
from operate.models import Run
from operate.turn import turn
from tasks import audit


def stop(run: Run, user: audit.Actor | str) -> bool:
    """Waiting jobs end now, and running ones within two seconds. False if the run had ended."""
    with turn():
        active = Run.with_previews.filter(pk=run.pk, ended=None)
        if not active.exists():
            return False
        if active.filter(stopped_by="").update(stopped_by=audit.name_of(user)) and run.number:
            audit.record(user, "stopped", "task", run.task.name, f"  Run {run.number}")
        recovery.recover_run(active.get())
        runs.advance(run.pk)
    run.refresh_from_db(from_queryset=Run.with_previews.all())
    return True
