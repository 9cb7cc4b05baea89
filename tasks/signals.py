"""How the layers above hear of changes. All are sent inside the transaction, so raising `Refused` undoes the change."""

from django.dispatch import Signal

# task: it was saved, or something that it is built from was.
task_saved = Signal()
# task
task_deleting = Signal()
# document, old_name
document_renamed = Signal()
