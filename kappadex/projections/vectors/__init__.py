"""The Chroma collections."""
