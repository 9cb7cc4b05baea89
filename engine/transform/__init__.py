"""Mapping steps, compiled to DuckDB SQL."""
