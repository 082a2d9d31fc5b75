"""Measurements of kappadex, alone and beside its peers."""
