"""Tables and files that keep changing, one for each way of loading. Every one has the columns id, amount and note."""

import csv
import itertools
import random
import threading
from contextlib import closing, contextmanager, suppress
from decimal import Decimal

import psycopg

# Appended documents keep a doubled row for ever, where an upsert or a later replace would hide it.
TABLES = {
    "stock": {"load": "full"},
    "events": {"load": "keys", "incremental_keys": ["id"], "write": "append"},
    "orders": {"load": "keys", "incremental_keys": ["changed"]},
    "accounts": {"load": "cdc"},
}
FOLLOWED = {"balances": {"load": "cdc", "follow": True}}
FILES = {
    "sales": {"files": "sales/*.csv", "load": "files", "on_change": "replace"},
    "prices": {"files": "prices.csv", "load": "compare", "primary_key": ["id"], "deletes": True},
    "journal": {"files": "journal.csv", "load": "compare"},
}
FIRST_ROWS = 2000
NOTES = ("plain", "größe", 'a "quoted", word', "two\nlines", "007", "日本語", None)


class Sources:
    def __init__(self, database, folder, seed):
        self.database, self.folder = database, folder
        self._random, self._ids = random.Random(seed), itertools.count(1)
        self._deliveries = 0
        (folder / "sales").mkdir(parents=True)
        columns = "id bigint PRIMARY KEY, amount numeric(12,2), note text, changed timestamptz DEFAULT now()"
        with closing(database.connect()) as connection:
            for table in TABLES | FOLLOWED:
                connection.execute(f"CREATE TABLE {table} ({columns})")
                self._insert(connection, table, FIRST_ROWS)
        self._prices, self._journal = self._new(FIRST_ROWS), self._new(FIRST_ROWS)
        self._change_files()

    def rows(self, document):
        """Read back from the source itself, so that a change which a restart cut short needs no accounting."""
        if document not in FILES:
            return self.database.rows(f"SELECT id, amount, note FROM {document}")
        found = []
        for path in self.folder.glob(FILES[document]["files"]):
            with path.open(newline="", encoding="utf-8") as file:
                found += [(row["id"], row["amount"], row["note"] or None) for row in csv.DictReader(file)]
        return found

    @contextmanager
    def changing(self):
        done = threading.Event()
        writers = [threading.Thread(target=each, args=[done]) for each in (self._write_tables, self._write_files)]
        for writer in writers:
            writer.start()
        try:
            yield
        finally:
            done.set()
            for writer in writers:
                writer.join()

    def _write_tables(self, done):
        while not done.wait(0.1):
            with (
                suppress(psycopg.OperationalError),
                self.database.connect(autocommit=False) as prompt,
                self.database.connect(autocommit=False) as late,
            ):
                while not done.is_set():
                    # These rows commit after others with higher keys.
                    self._insert(late, "events", 2)
                    self._insert(late, "orders", 1)
                    for _ in range(3):
                        self._change_tables(prompt)
                        prompt.commit()
                        done.wait(0.3)
                    late.commit()

    def _change_tables(self, connection):
        for table in TABLES | FOLLOWED:
            self._insert(connection, table, 4)
            some = f"id IN (SELECT id FROM {table} ORDER BY id OFFSET {self._random.randrange(FIRST_ROWS)} LIMIT 4)"
            if table != "events":
                connection.execute(f"UPDATE {table} SET amount = amount + 0.01, changed = now() WHERE {some}")
            # Incremental keys cannot see a delete or a changed key.
            if table not in ("events", "orders"):
                connection.execute(f"UPDATE {table} SET id = %s WHERE id = (SELECT min(id) FROM {table})", self._id())
                connection.execute(f"DELETE FROM {table} WHERE {some} AND mod(id, 2) = 0")

    def _write_files(self, done):
        while not done.wait(1):
            self._change_files()

    def _change_files(self):
        self._deliveries += 1
        self._save(f"sales/{self._deliveries}.csv", self._new(20))
        if self._random.random() < 0.3:
            self._save(f"sales/{self._random.randint(1, self._deliveries)}.csv", self._new(15))
        self._random.shuffle(self._prices)
        self._prices[:6] = [(key, amount + 1, note) for key, amount, note in self._prices[:3]] + self._new(3)
        self._save("prices.csv", self._prices)
        self._journal += [*self._new(5), self._random.choice(self._journal)]
        self._save("journal.csv", self._journal)

    def _save(self, name, rows):
        draft = self.folder / ".draft"
        with draft.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("id", "amount", "note"), *rows])
        draft.replace(self.folder / name)

    def _insert(self, connection, table, count):
        connection.cursor().executemany(f"INSERT INTO {table} VALUES (%s, %s, %s)", self._new(count))

    def _id(self):
        return [next(self._ids)]

    def _new(self, count):
        return [
            (next(self._ids), Decimal(self._random.randrange(10**7)).scaleb(-2), self._random.choice(NOTES))
            for _ in range(count)
        ]
