"""Real kappadex processes under faults, and a checker of what their clients saw."""
