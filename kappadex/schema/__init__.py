"""Changes, events, positions, specs and settings. Imports no other layer."""
