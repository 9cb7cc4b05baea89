"""What every page shares. docs/screens.md shows how to use it."""

from tasks.ui.access import public, requires
from tasks.ui.grid import Grid
from tasks.ui.responses import Request, done, render_page, wants_partial

__all__ = ["Grid", "Request", "done", "public", "render_page", "requires", "wants_partial"]
