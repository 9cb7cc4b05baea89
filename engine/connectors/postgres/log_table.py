"""What change capture needs to know of a table, and whether it can be published without harm."""

import json
from dataclasses import dataclass
from typing import Any

from engine.connectors.postgres import catalog
from engine.connectors.postgres.session import Session
from engine.connectors.sql.select import no_table
from engine.errors import LoadError
from engine.names import require_names
from engine.quoting import quote

_NAMES = """(SELECT coalesce(json_agg(attname ORDER BY attnum), '[]') FROM pg_attribute
    WHERE attrelid = i.indrelid AND attnum = ANY (i.indkey[0:i.indnkeyatts - 1]))"""
_MEMBERS = f"""
    SELECT json_agg(json_build_object(
        'name', c.oid::regclass::text, 'kind', c.relkind, 'logged', c.relpersistence = 'p',
        'owned', pg_has_role(c.relowner, 'USAGE'), 'file', c.relfilenode::int8, 'full', c.relreplident = 'f',
        'secured', row_security_active(c.oid), 'user', quote_ident(current_user),
        'identity', (SELECT {_NAMES} FROM pg_index i WHERE i.indexrelid = pg_get_replica_identity_index(c.oid)),
        'deferred', (SELECT coalesce(json_agg({_NAMES}), '[]') FROM pg_index i
            WHERE i.indrelid = c.oid AND i.indisunique AND NOT i.indimmediate),
        'strict', current_setting('server_version_num')::int >= 180000,
        'generated', (SELECT coalesce(json_agg(attname), '[]') FROM pg_attribute
            WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped),
        'filled', (SELECT coalesce(json_agg(attname), '[]') FROM pg_attribute WHERE attrelid = c.oid AND atthasmissing)
    ) ORDER BY c.oid <> {{oid}}, c.oid)::text
    FROM pg_class c WHERE c.oid = {{oid}} OR c.oid IN (SELECT relid FROM pg_partition_tree({{oid}}) WHERE isleaf)"""
_ATTRIBUTES = """
    SELECT attname::text, attnum, atttypid::int8, xmin::text, format_type(atttypid, atttypmod)
        || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation::text, ''), attgenerated <> ''
    FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


@dataclass(frozen=True)
class Attribute:
    """`version` changes whenever the column is altered. `cast` is what follows `::` to make a value of it."""

    number: int
    type: int
    version: str
    cast: str
    generated: bool


@dataclass(frozen=True)
class Problem:
    text: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.text} To fix it: {self.fix}" if self.fix else self.text


@dataclass(frozen=True)
class CapturedTable:
    """`members` are the table itself, then its partitions."""

    relation: catalog.Relation
    attributes: dict[str, Attribute]
    members: list[dict[str, Any]]

    def key(self, wanted: tuple[str, ...] | None) -> tuple[str, ...]:
        key = wanted or self.relation.primary_key or self.members[0]["identity"] or ()
        return require_names(key, list(self.attributes), "primary key column")

    def problems(self, key: tuple[str, ...]) -> list[Problem]:
        name = self.members[0]["name"]
        if any(member["kind"] not in "rp" for member in self.members) or self.relation.is_inherited:
            return [Problem(f"{name} is a view, a foreign table or inherited from, so the log lacks its changes.")]
        found = [problem for member in self.members for problem in _member_problems(member, key)]
        if self.members[0]["secured"]:
            fix = f"ALTER ROLE {self.members[0]['user']} BYPASSRLS;"
            found.append(Problem(f"Row security hides rows of {name} from this user, but the log ignores it.", fix))
        if not key:
            found.append(Problem(f"Changes to {name} need a key: add a primary key, or set primary_key."))
        if any(self.attributes[column].generated for column in key):
            found.append(Problem(f"The key of {name} has a generated column, which the log leaves out."))
        return found


def refusal(problems: list[Problem]) -> LoadError:
    return LoadError("\n".join(["Changes cannot be captured yet.", *map(str, problems)]))


def captured_table(session: Session, table: str) -> CapturedTable:
    if (relation := catalog.find(session, table)) is None:
        raise no_table(table)
    oid = f"{relation.oid}::oid"
    attributes = {name: Attribute(*facts) for name, *facts in session.rows(_ATTRIBUTES.format(oid=oid))}
    return CapturedTable(relation, attributes, json.loads(session.rows(_MEMBERS.format(oid=oid))[0][0]))


def _member_problems(member: dict[str, Any], key: tuple[str, ...]) -> list[Problem]:
    name, identity, found = member["name"], member["identity"], []
    full = f"ALTER TABLE {name} REPLICA IDENTITY FULL;"
    if not member["logged"]:
        found.append(Problem(f"{name} is unlogged.", f"ALTER TABLE {name} SET LOGGED;"))
    if not member["full"] and not identity:
        text = f"{name} has no replica identity, so publishing it would make its own updates and deletes fail."
        found.append(Problem(text, full))
    elif not member["full"] and (missing := [column for column in key if column not in identity]):
        found.append(Problem(f"The replica identity of {name} lacks the key column {quote(missing[0])}.", full))
    # From version 18, the server refuses to update such a table once it is published.
    if member["strict"] and any(member["full"] or column in (identity or ()) for column in member["generated"]):
        text = f"The replica identity of {name} has a generated column, so publishing it would make its updates fail."
        found.append(Problem(f"{text} Use a key without one as its replica identity."))
    if any(set(columns) == set(key) for columns in member["deferred"]):
        found.append(Problem(f"The key of {name} is deferrable, so two rows can share it in the log. Choose another."))
    return found
