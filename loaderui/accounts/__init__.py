"""Signing in, a user's own settings, and the administration of users."""
