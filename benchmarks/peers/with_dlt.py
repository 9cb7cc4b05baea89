"""dlt's side of each workload, in the fastest setting found for it. Runs in the peers' environment."""

import os
import sys

os.environ |= {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "RUNTIME__LOG_LEVEL": "ERROR",
    "EXTRACT__NEXT_ITEM_MODE": "fifo",
    "LOAD__DELETE_COMPLETED_JOBS": "true",
}

import dlt


def to_lake(folder, source):
    lake = dlt.destinations.filesystem(f"{folder}/lake")
    dlt.pipeline("peer", f"{folder}/pipelines", destination=lake, dataset_name="peer").run(source, table_format="delta")


def read_table(url, table, **options):
    from dlt.sources.sql_database import sql_table

    reader = {"return_type": "arrow_stream", "conn": url}
    url = url.replace("mysql://", "mysql+pymysql://").replace("postgresql://", "postgresql+psycopg2://")
    return sql_table(url, table, backend="connectorx", backend_kwargs=reader, **options)


def full(folder, url, table):
    to_lake(folder, read_table(url, table, write_disposition="replace"))


def upsert(folder, url, table):
    merge = {"disposition": "merge", "strategy": "upsert"}
    changed = dlt.sources.incremental("updated_at", primary_key=())
    to_lake(folder, read_table(url, table, incremental=changed, write_disposition=merge, primary_key="o_orderkey"))


def tables(folder, url):
    from dlt.sources.sql_database import sql_database

    # connectorx would connect anew for each table.
    url = url.replace("postgresql://", "postgresql+psycopg2://")
    to_lake(folder, sql_database(url, backend="pyarrow"))


def files(folder, url, inbox):
    import pyarrow as pa
    from dlt.sources.filesystem import filesystem
    from pyarrow import csv

    @dlt.transformer(name="orders")
    def read(page):
        tables = [csv.read_csv(f"{inbox}/{file['relative_path']}") for file in page]
        yield pa.concat_tables(tables, promote_options="permissive")

    listing = filesystem(inbox, file_glob="*.csv", files_per_page=1000)
    listing.apply_hints(incremental=dlt.sources.incremental("modification_date"))
    database = dlt.destinations.postgres(url)
    pipeline = dlt.pipeline("peer", f"{folder}/pipelines", destination=database, dataset_name="peer")
    pipeline.run(listing | read, loader_file_format="parquet")


{each.__name__: each for each in (full, upsert, tables, files)}[sys.argv[1]](*sys.argv[2:])
