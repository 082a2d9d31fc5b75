"""Answers queries with what is published and permitted."""
