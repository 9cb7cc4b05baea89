"""One load as one Delta commit, which carries the stream's receipt as an application transaction."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, Schema, TableFeatures, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import create_table_with_add_actions

from engine import marks
from engine.connectors.lake import care, history
from engine.connectors.lake.parts import parts_of
from engine.connectors.lake.place import LOG, Place, explained
from engine.connectors.lake.rewrite import Action, Keys, Rewrite
from engine.connectors.lake.staging import Staging, in_files
from engine.connectors.lake.types import has_local_times, schema_of
from engine.errors import LoadError, StartOver
from engine.report import Report
from engine.target import Write, Written, is_own

MAX_RACES = 100

# The marks come last, and statistics of them must be read however many columns come before.
_PROPERTIES = {"delta.checkpointInterval": str(care.CHECKPOINT_VERSIONS), "delta.dataSkippingNumIndexedCols": "-1"}


class Commit:
    """`opened` is the table as the stream found it, and `parent` its receipt then."""

    def __init__(
        self, place: Place, stream: str, opened: DeltaTable | None, parent: int | None, write: Write, report: Report
    ) -> None:
        self._place, self._stream, self._opened, self._parent = place, stream, opened, parent
        self._write, self._report = write, report
        self._partitioned_by = opened.metadata().partition_columns if opened else []
        self._keys = Keys(write.key)

    def run(self, rows: pa.RecordBatchReader, ready: Callable[[], None]) -> Written:
        with Staging(self._place, self._partitioned_by, self._write.key) as staging:
            remainder = None
            for table, is_remainder in in_files(self._without_deletes(rows)):
                if is_remainder:
                    remainder = table
                else:
                    staging.add(self._stamped(table))
            # A small load that a guard stops leaves nothing behind, not even a folder.
            ready()
            if remainder:
                staging.add(self._stamped(remainder))
            with explained(self._place.subject):
                self._place.make()
                with self._place.turn(self._report):
                    for _ in range(MAX_RACES):
                        if written := self._try(staging):
                            return written
        raise LoadError(f"{self._place.subject}: other writers kept coming first.", transient=True)

    def _without_deletes(self, rows: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        # With no table yet, only a writer that creates it meanwhile could hold a key, and that starts the pass over.
        matches = bool(self._write.key and self._opened)
        for batch in rows:
            if matches:
                self._keys.add(batch)
            if marks.DELETED in batch.schema.names:
                batch = batch.filter(pc.invert(batch[marks.DELETED])).drop_columns(marks.DELETED)
            yield batch

    def _stamped(self, table: pa.Table) -> pa.Table:
        schema, count = self._write.schema, len(table)
        columns = dict(zip(table.schema.names, table.columns, strict=True))
        if is_own(schema):
            columns[marks.STREAM_ID] = pa.DictionaryArray.from_arrays(
                pa.repeat(pa.scalar(0, pa.int8()), count), [self._stream]
            )
            columns.setdefault(marks.LOAD_ID, pa.repeat(self._write.receipt, count))
        whole = [columns[field.name] if field.name in columns else pa.nulls(count, field.type) for field in schema]
        return pa.table(whole, schema.names)

    def _try(self, staging: Staging) -> Written | None:
        """None means that another writer's commit came first."""
        table = self._current()
        try:
            return self._change(table, staging) if table else self._create(staging)
        except CommitFailedError as error:
            # The client repeats a request whose answer was lost, and may then have lost the race against itself.
            if (found := self._place.open()) and history.receipt_of(found, self._stream) == self._write.receipt:
                raise StartOver("The commit's answer was lost.") from None
            if found is None or (table and found.version() <= table.version()):
                raise DeltaError(str(error)) from error
            staging.keep(False)
            return None

    def _current(self) -> DeltaTable | None:
        table = self._place.open()
        if (table and table.metadata().id) != (self._opened and self._opened.metadata().id):
            raise StartOver("Another writer created or dropped the table.")
        if table and self._opened and table.version() != self._opened.version():
            if history.receipt_of(table, self._stream) != self._parent:
                raise StartOver("Another attempt at this stream committed first.")
            if schema_of(table) not in (schema_of(self._opened), self._write.schema):
                raise StartOver("Another writer changed the table's columns.")
        return table

    def _create(self, staging: Staging) -> Written:
        place, actions = self._place, staging.actions()
        self._report.tick()
        # From here on the files may be part of the table, whatever the answer.
        staging.keep()
        try:
            create_table_with_add_actions(
                place.uri,
                Schema.from_arrow(self._write.schema),
                actions,
                configuration=_PROPERTIES,
                storage_options=place.options,
                commit_properties=self._properties(displaced=False),
            )
        except DeltaError as error:
            if found := place.open():
                staging.keep(history.receipt_of(found, self._stream) == self._write.receipt)
                raise StartOver("Another writer created the table.") from error
            raise
        place.sync(f"{LOG}/{0:020}.json")
        return Written(staging.rows, 0, len(actions))

    def _change(self, table: DeltaTable, staging: Staging) -> Written:
        place, write, before = self._place, self._write, schema_of(table)
        retyped = any(write.schema.field(field.name).type != field.type for field in before)
        with Staging(place, self._partitioned_by, write.key) as rewritten:
            rewrite = Rewrite(place, write, self._stream, self._keys, rewritten, self._report)
            if retyped or self._keys or write.clear is not None:
                for part in parts_of(table, place, write.key[:1]):
                    rewrite.take_from(part, retyped=retyped)
            added = staging.actions()
            actions: list[Action] = [*added, *rewritten.actions(), *([] if retyped else rewrite.actions())]
            self._report.tick()
            self._make_room(table, before, retyped)
            staging.keep()
            rewritten.keep()
            table.create_write_transaction(
                actions,
                # Only an overwrite can change a type.
                "overwrite" if retyped else "append",
                write.schema if retyped else table.schema(),
                self._partitioned_by,
                commit_properties=self._properties(rewrite.displaced),
                post_commithook_properties=care.LEAVE_THE_LOG if is_own(write.schema) else None,
            )
        place.sync(f"{LOG}/{table.version() + 1:020}.json")
        if is_own(write.schema):
            care.look_after(table, place, self._report)
        return Written(staging.rows, rewrite.deleted, len(added) + len(rewritten.actions()))

    def _make_room(self, table: DeltaTable, before: pa.Schema, retyped: bool) -> None:
        """A commit of rows ignores new columns, and an overwrite does not declare the feature that its types need."""
        alone = CommitProperties(max_commit_retries=0)
        local_times = any(has_local_times(field.type) for field in self._write.schema)
        if local_times and "timestampNtz" not in (table.protocol().writer_features or ()):
            table.alter.add_feature(TableFeatures.TimestampWithoutTimezone, True, commit_properties=alone)
        added = [field for field in self._write.schema if field.name not in before.names]
        if added and not retyped:
            table.alter.add_columns(Schema.from_arrow(pa.schema(added)).fields, commit_properties=alone)

    def _properties(self, displaced: bool) -> CommitProperties:
        return CommitProperties(
            custom_metadata=history.label(self._stream, self._write.receipt, displaced),
            # A retry inside the library would not check the receipt again.
            max_commit_retries=0,
            app_transactions=[Transaction(history.application(self._stream), self._write.receipt)],
        )
