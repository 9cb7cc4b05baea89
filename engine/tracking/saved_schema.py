"""An Arrow schema as text, which a position can hold."""

from base64 import b64decode, b64encode

import pyarrow as pa


def dump_schema(schema: pa.Schema) -> str:
    return b64encode(schema.serialize()).decode()


def restore_schema(saved: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(b64decode(saved)))
