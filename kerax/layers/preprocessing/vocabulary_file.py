"""Vocabulary files that people write, with one token on each line."""

import string
from collections.abc import Sequence
from pathlib import Path


def read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    """The lines of a file, each of which is text that `encoding` can hold."""
    lines = path.read_text("utf-8-sig", "surrogateescape").rstrip("\n").split("\n")
    for number, line in enumerate(lines, 1):
        if "\0" in line or not _is_text(line, encoding):
            raise refusal(
                path, number, line, f"is not text in the encoding {encoding}. Save it as UTF-8."
            )
    return lines


def _is_text(line: str, encoding: str) -> bool:
    try:
        line.encode(encoding, "surrogateescape").decode(encoding)
    except UnicodeError:
        return False
    return True


def refusal(path: Path, number: int, line: str, fault: str) -> ValueError:
    return ValueError(f"Line {number} of the vocabulary file {path}, {line[:60]!r}, {fault}")


def trimmed(line: str) -> str:
    # Other spaces, such as the no-break one, do not split words, so they can be part of a token.
    return line.strip(string.whitespace)


def integers(path: Path) -> list[int]:
    tokens = []
    for number, line in enumerate(read_lines(path), 1):
        try:
            tokens += [int(line)] if line.strip() else []
        except ValueError:
            fault = "is not an integer. Write one on each line, in digits alone."
            raise refusal(path, number, line, fault) from None
    return tokens


def words(path: Path, encoding: str, special: Sequence[str]) -> list[str]:
    """Tokens of text that is split at whitespace, so that none is blank or has any around it."""
    lines = list(map(trimmed, read_lines(path, encoding)))
    first = len(special) if lines[: len(special)] == list(special) else 0
    return lines[:first] + [line for line in lines[first:] if line]


def strings(path: Path, encoding: str, special: Sequence[str]) -> list[str]:
    """Tokens that may be any text, so that a space is dropped only where it is clearly stray."""
    lines = read_lines(path, encoding)
    filled = [line for line in lines if trimmed(line) and line not in special]
    are_characters = 2 * sum(len(line) == 1 for line in filled) > len(filled)

    def is_character(line: str) -> bool:
        return are_characters and len(line) == 1

    while lines and not trimmed(lines[-1]) and not is_character(lines[-1]):
        lines.pop()
    if all(line[-1] in string.whitespace for line in filled):
        lines = [line.rstrip(string.whitespace) for line in lines]
    first = len(special) if lines[: len(special)] == list(special) else 0
    for number, line in enumerate(lines[first:], first + 1):
        if not is_character(line) and (not line or line != trimmed(line)):
            fault = (
                "is blank or has spaces at an end, which may or may not be meant. Tidy the line "
                "or, to keep it as a token, pass vocabulary as a list."
            )
            raise refusal(path, number, line, fault)
    return lines
