"""Users' extractors, good and bad."""

import ctypes
import os
import re
from pathlib import Path


def notes(content):
    print("Noise on standard output does no harm.")
    return f"# Notes\r\n{content.decode()}"


def obey(content):
    order, _, argument = content.decode().partition(" ")
    if order == "hang":
        if argument:
            Path(argument).touch()
        re.fullmatch(r"(a+)+b", "a" * 99)  # holds the GIL
    elif order == "crash":
        ctypes.string_at(0)
    elif order == "swell":
        bytearray(512 * 1024 * 1024)
    elif order == "raise":
        raise KeyError(argument)
    return None if order == "nothing" else str(os.getpid())
