"""What every page shares. docs/screens.md shows how to use it."""

from tasks.ui.access import public, requires
from tasks.ui.fields import RadioCards, Switch, show_when
from tasks.ui.grid import Grid
from tasks.ui.responses import Request, done, posted, render_page, wants_partial
from tasks.ui.schema_form import SchemaForm, add_errors

__all__ = [
    "Grid",
    "RadioCards",
    "Request",
    "SchemaForm",
    "Switch",
    "add_errors",
    "done",
    "posted",
    "public",
    "render_page",
    "requires",
    "show_when",
    "wants_partial",
]
