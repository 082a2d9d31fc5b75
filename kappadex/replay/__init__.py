"""Rebuild, switch, drill, verify, erase and restore."""
