"""Tools for developing kappadex. Not part of the package."""
