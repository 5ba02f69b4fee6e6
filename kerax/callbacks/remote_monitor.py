"""Posting each epoch's figures to a server."""

import json
import urllib.parse
from collections.abc import Mapping

import numpy as np

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.logs import is_first_process
from kerax.support import errors

_SECONDS_TO_WAIT = 10


class RemoteMonitor(Callback):
    """Posts `epoch` and the logs to `root + path` with `headers`, and warns if that fails.

    They go as JSON in a form's `field` or, with `send_as_json`, as the whole body. A figure that
    is NaN or infinite is sent as null.
    """

    def __init__(
        self,
        root: str = "http://localhost:9000",
        path: str = "/publish/epoch/end/",
        field: str = "data",
        headers: Mapping[str, str] | None = None,
        send_as_json: bool = False,
    ) -> None:
        if not (isinstance(root, str) and root.startswith(("http://", "https://"))):
            raise ValueError(
                f"root must be a URL that begins with http:// or https://, got {root!r}."
            )
        self.root, self.path, self.field = root, path, field
        self.headers, self.send_as_json = headers, send_as_json

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        import requests

        if not is_first_process():
            return
        text = json.dumps({"epoch": epoch, **(logs or {})}, default=_plain)
        event = json.loads(text, parse_constant=lambda _: None)
        try:
            requests.post(
                self.root + self.path,
                data=None if self.send_as_json else {self.field: json.dumps(event)},
                json=event if self.send_as_json else None,
                headers=self.headers,
                timeout=_SECONDS_TO_WAIT,
            ).raise_for_status()
        except requests.RequestException as error:
            # The rest of the URL may hold a password or a token.
            host = urllib.parse.urlsplit(self.root).netloc.rpartition("@")[2]
            cause = type(error).__name__ if error.response is None else error.response.status_code
            errors.warn(f"RemoteMonitor could not post to {host} ({cause}). Training goes on.")


def _plain(value: object) -> object:
    return np.asarray(value).tolist() if hasattr(value, "__array__") else str(value)
