"""Turns a payload's bytes into text."""
