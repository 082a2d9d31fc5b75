"""Capture: turns what happens in the outside world into changes."""
