"""What the SQL databases share: addresses, the query for a document, and one target."""
