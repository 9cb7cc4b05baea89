from pydantic import BaseModel


class Value(BaseModel, frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True):
    """Immutable data that crosses a boundary: a definition file, a form, the pipe to the engine, the state store."""
