"""Mapping steps, compiled to DuckDB SQL. Only `query` and what it uses import DuckDB."""
