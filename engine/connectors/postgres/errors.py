"""Turns the driver's errors into ones that say what to correct, and whether to try again."""

import re

from engine.errors import LoadError

# Lost or silent connections, lost races, a server short of resources or shutting down, and a lock not granted.
_TRANSIENT_STATES = ("08", "25P03", "40", "53", "57P01", "57P02", "57P03", "57P05", "55P03", "58")
# The driver gives no SQLSTATE for a failure in mid-stream.
_TRANSIENT_WORDS = re.compile(
    "terminating connection|conflict with recovery|deadlock detected|out of memory|No space left"
)
_SERVER_MESSAGE = re.compile(r"(?:ERROR|FATAL|PANIC):  (.*)")
_ADVICE_BY_STATE = {
    "25006": "A document can only read, and a target must not be a read-only replica.",
    "42501": "Grant this to the connection point's user.",
    "428C9": "Leave that column out of the document.",
    "42703": "Check the spelling. A name with capitals needs double quotes.",
}
_ADVICE_AT_CONNECT = {
    "password authentication failed": "Check the user name and the password.",
    "no password supplied": "Give the password.",
    'database ".*" does not exist': "Check the database name at the end of the address.",
    'role ".*" (does not exist|is not permitted)': "Check the user name in the address.",
    "pg_hba.conf|permission denied": "Ask the database's administrator to admit this user from this machine.",
    "certificate|does not support SSL": "Check sslmode and sslrootcert in the address.",
    "invalid .*(URI|value|option|port|token)|in URI|bad value for": "Check the address.",
}


def explain(error: Exception) -> LoadError:
    text, state = str(error), getattr(error, "sqlstate", None) or ""
    # psycopg gives the parts of the server's message. ADBC gives only text, which a quoted value can mimic.
    if state and (given := getattr(error, "diag", None)) and given.message_primary:
        message = _sentences(given.message_primary, given.message_detail, given.message_hint)
    elif (said := _SERVER_MESSAGE.search(text)) or state:
        further = re.findall(r"^(?:DETAIL|HINT):  (.*)", text, re.MULTILINE)
        message = _sentences(said[1] if said else _first_line(text), *further)
        if 'at or near ";"' in message or "multiple commands" in message:
            message += " A query must be a single statement."
    else:
        return LoadError(f"The connection to PostgreSQL broke off: {_first_line(text)}.", transient=True)
    advice = _ADVICE_BY_STATE.get("25006" if "read-only transaction" in message else state, "")
    transient = state.startswith(_TRANSIENT_STATES) if state else bool(_TRANSIENT_WORDS.search(message))
    return LoadError(f"PostgreSQL says: {message} {advice}".strip(), transient=transient)


def explain_connecting(error: Exception, uri: str, shown: str) -> LoadError:
    # libpq may quote the address in its message, with the password in it.
    text = str(error).replace(uri, shown)
    said = _SERVER_MESSAGE.search(text)
    reason = said[1] if said else _first_line(text)
    for pattern, advice in _ADVICE_AT_CONNECT.items():
        if re.search(pattern, reason):
            return LoadError(f"Cannot sign in to PostgreSQL: {reason}. {advice}")
    advice = "Check the host and the port, and that the server is running."
    return LoadError(f"Cannot reach PostgreSQL: {reason}. {advice}", transient=True)


def _sentences(*parts: str | None) -> str:
    return " ".join(part.partition("\n")[0][:300].rstrip(".") + "." for part in parts if part)


def _first_line(text: str) -> str:
    line = text.strip().partition("\n")[0]
    prefixes = r"^([A-Z_]+: )?(\[libpq\] )?(Failed to [^:]*: |connection (failed|is bad): )?"
    return re.sub(prefixes, "", line)[:300].rstrip(". ")
