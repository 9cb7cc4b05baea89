"""One module per answer to "what is new?"."""
