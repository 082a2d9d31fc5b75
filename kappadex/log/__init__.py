"""The event log, the payload store and the mirror."""
