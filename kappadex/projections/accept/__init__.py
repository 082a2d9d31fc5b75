"""Folds the log into the catalog: versions, tombstones and readers."""
