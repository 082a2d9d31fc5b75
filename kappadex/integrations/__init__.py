"""Thin adapters from the client to RAG frameworks. Each needs the extra of its name."""
