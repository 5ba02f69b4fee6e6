"""The files of a pretrained model, from a folder or from the Hugging Face Hub."""

import json
import os
from pathlib import Path

from kerax.support import errors
from kerax.support.types import Config

Source = str | os.PathLike[str]


def fetch(source: Source, name: str) -> Path:
    """The path of a file, downloaded if need be. Raises FileNotFoundError if there is none."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not (folder / name).is_file():
            raise FileNotFoundError(
                f"name_or_folder='{source}' has no {name}. Pass a folder written by Transformers' "
                "save_pretrained."
            )
        return folder / name
    hub = errors.import_extra("huggingface_hub", "bert")
    try:
        return Path(hub.hf_hub_download(str(source), name))
    except (OSError, ValueError, hub.errors.EntryNotFoundError) as error:
        raise FileNotFoundError(
            f"name_or_folder='{source}' is not a folder, and the Hugging Face Hub gave no {name} "
            "for it. Check the name and the connection."
        ) from error


def read_json(source: Source, name: str) -> Config:
    path = fetch(source, name)
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON ({error}). Download or save it again.") from error
