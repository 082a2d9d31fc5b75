"""What is derived from the log: the catalog, chunks, vectors and search."""
