"""Cuts text into chunks that fit the model."""
