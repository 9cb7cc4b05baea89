"""Reads files as typed rows."""
