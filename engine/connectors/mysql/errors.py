"""Turns the driver's errors into ones that say what to correct, and whether to try again."""

import re

from engine.connectors.sql.dialect import STAGE
from engine.errors import LoadError

_LOST = (0, 1053, 1158, 1159, 1160, 1161, 1927, 2006, 2013, 2014, 2055, 4031)
# A full disk, too many connections, a lock wait that ran out, a deadlock, and a statement that someone ended.
_PASSING = (1021, 1114, 1040, 1203, 1205, 1213, 1226, 1317)
_CANNOT_CONNECT = 2003
NO_SUCH_TABLE = 1146
_TLS = "Check tls and tls_ca."
_GRANT = "Grant this to the connection point's user."
_GENERATED = "The table computes that column, so leave it out of the document."
_ADVICE = {
    1044: "Check the database name at the end of the address, and this user's grants.",
    1045: "Check the user name and the password, and whether the server demands TLS.",
    1049: "Check the database name at the end of the address.",
    1054: "Check the spelling.",
    1130: "Ask the database's administrator to admit this machine.",
    1142: _GRANT,
    1143: _GRANT,
    1153: "Raise max_allowed_packet on the server.",
    1792: "A document can only read.",
    1906: _GENERATED,
    2026: _TLS,
    3105: _GENERATED,
    3159: _TLS,
}


def code_of(error: BaseException) -> int:
    return error.args[0] if error.args and isinstance(error.args[0], int) and not isinstance(error, OSError) else 0


def explain(error: Exception) -> LoadError:
    code, said = code_of(error), str(error.args[-1] if error.args else error)[:400].rstrip(".")
    if code == _CANNOT_CONNECT and "CERTIFICATE_VERIFY_FAILED" in said:
        return LoadError(f"The server's certificate was not accepted: {said}. {_TLS}")
    if code == _CANNOT_CONNECT:
        return LoadError(f"{said}. Check the host and the port, and that the server is running.", transient=True)
    if code in _LOST:
        return LoadError(f"The connection to MySQL broke off: {said}.", transient=True)
    # The stage, its row numbers and the query around a document's mean nothing to whoever reads this.
    said = re.sub(rf"`[^`]*`\.`{STAGE}`\.| at (row|line) \d+$|\n\)( AS query[^']*)?", "", said)
    advice = "A query must be a single statement." if " near ';" in said else _ADVICE.get(code, "")
    return LoadError(f"MySQL says: {said}. {advice}".strip(), transient=code in _PASSING)
