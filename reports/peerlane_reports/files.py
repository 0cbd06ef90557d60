"""Reads result files, and writes files whole or not at all."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

SCHEMA = 1
Document = dict[str, Any]


class InputError(Exception):
    """The user asked for something malformed or impossible."""


class MissingError(Exception):
    """This machine lacks something that is needed."""


def read_result(path: Path) -> Document:
    """Reads a result, or the one in a folder that `--out` made."""
    if path.is_dir():
        path /= "sweep.json" if (path / "sweep.json").exists() else "result.json"
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON document: {error}") from error
    if not isinstance(document, dict) or "schema" not in document:
        raise InputError(f"{path} is not a result of Peerlane: it has no schema")
    if document["schema"] != SCHEMA:
        raise InputError(f"{path} has schema {document['schema']}; this version reads {SCHEMA}")
    return document


def field(document: Document, path: str) -> Any:
    """The value at a dotted path, or None."""
    value: Any = document
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def write_whole(path: Path, text: str) -> None:
    """A failure leaves an earlier file as it was."""
    temporary = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
