"""Moves rows. Knows nothing of Django."""
