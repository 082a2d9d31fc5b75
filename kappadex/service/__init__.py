"""The operations that the CLI and the API share, and the running process."""
