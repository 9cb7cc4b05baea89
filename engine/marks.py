"""Columns that the product adds to users' rows."""

# Stored in the tables that the product creates.
STREAM_ID = "_stream_id"
LOAD_ID = "_load_id"
SOURCE_FILE = "_source_file"

# These only travel with the rows. RECORD (int64) is the row's number in its file. DELETED (boolean, never NULL) says
# that the row's key is to be deleted, and its other values mean nothing.
RECORD = "_loader_record"
DELETED = "_loader_deleted"

STORED = (STREAM_ID, LOAD_ID, SOURCE_FILE)
ALL = (*STORED, RECORD, DELETED)


def others(names: list[str]) -> list[str]:
    return [name for name in names if name not in ALL]
