"""The HTTP API, its tokens and its reference."""
