"""The Bytewax flows. They only wire plain functions."""
