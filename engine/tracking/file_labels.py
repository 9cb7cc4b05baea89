"""The labels in the positions of file loads, for the pages that must not import Arrow to read them."""

LAST_PROCESS_ID = "Last Process ID"
SOURCE_FILE = "Source file"
FILES_LOADED = "Files loaded"
LAST_LOAD_TIME = "Last load time"
