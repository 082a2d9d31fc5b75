"""Keeps a Chroma index true to changing documents, through one permanent event log."""
