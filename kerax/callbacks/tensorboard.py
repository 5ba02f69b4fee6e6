"""Logging for TensorBoard, without TensorFlow."""

import os
import re
import time
from collections.abc import Sequence
from typing import Any

import jax

from kerax.callbacks.callback import Logs
from kerax.callbacks.interval import _BatchCounting, batches_between
from kerax.callbacks.logs import Figures, is_first_process, pop_step, split_name
from kerax.callbacks.runs import run_of
from kerax.layers.tree import all_layers
from kerax.support import errors, files


class TensorBoard(_BatchCounting):
    """Writes curves to the runs "train" and "validation" under `log_dir`.

    A named validation set has a run of its own, such as "validation_clean".

    Args:
        histogram_freq: The epochs between histograms of the weights, or 0 for none.
        write_graph: Whether to write the graph of the layers.
        write_images: Whether to write the weights as images too, beside their histograms.
        write_steps_per_second: Whether to log the speed.
        update_freq: "epoch", "batch" or a number of batches between points.
        profile_batch: A batch to profile, or a first and a last, counted from 1.
        embeddings_freq: The epochs between files for the projector, or 0 for none.
        embeddings_metadata: A file of labels for all embeddings, or one by each layer's name.
        batch_size: From Keras 1. Any gives the same histograms, since they are of weights alone.
        write_grads: From Keras 1. It is refused together with `histogram_freq`.
    """

    _remembered = ("_batches_seen",)

    def __init__(
        self,
        log_dir: files.PathLike = "logs",
        histogram_freq: int = 0,
        write_graph: bool = True,
        write_images: bool = False,
        write_steps_per_second: bool = False,
        update_freq: int | str = "epoch",
        profile_batch: int | str | Sequence[int] = 0,
        embeddings_freq: int = 0,
        embeddings_metadata: files.PathLike | dict[str, files.PathLike] | None = None,
        *,
        batch_size: int | None = None,
        write_grads: bool = False,
    ) -> None:
        if write_grads and histogram_freq:
            raise ValueError(
                "write_grads=True is not supported: only weights get histograms. Leave it out, or "
                "log gradients with tf.summary.histogram in a loop of your own."
            )
        self._folder, self.log_dir = files.as_path("log_dir", log_dir), os.fspath(log_dir)
        self.histogram_freq = errors.whole_number("histogram_freq", int(histogram_freq), 0)
        self.embeddings_freq = errors.whole_number("embeddings_freq", int(embeddings_freq), 0)
        self.write_graph, self.write_images = write_graph, write_images
        self.write_steps_per_second, self.update_freq = write_steps_per_second, update_freq
        self.embeddings_metadata = embeddings_metadata
        self._every = batches_between("update_freq", 1 if update_freq == "batch" else update_freq)
        self._profiled = _profiled_batches(profile_batch)
        if write_images:
            errors.import_extra("PIL", "images")
        self._runs: dict[str, Any] = {}
        self._is_profiling, self._lacks_graph = False, write_graph
        self._epoch_began = self._latest_batch = 0, time.monotonic()

    def _run(self, name: str) -> Any:
        from kerax.callbacks.events import EventFile

        if name not in self._runs:
            self._runs[name] = EventFile(self._folder / name)
        return self._runs[name]

    def _validation_run(self, set_name: str) -> Any:
        safe = re.sub(r"[^\w -]", lambda found: f"%{ord(found[0]):02X}", set_name)
        return self._run(f"validation_{safe}" if safe else "validation")

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        self._lacks_graph = self.write_graph
        if is_first_process():
            self._run("train")

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch_began = self._latest_batch = self._batches_seen, time.monotonic()

    def _steps_until_due(self, mode: str, batch: int) -> int:
        due, (first, last) = super()._steps_until_due(mode, batch), self._profiled
        edges = (edge - self._batches_seen for edge in (first - 1, last) if mode == "train")
        return min([due, *(steps for steps in edges if steps > 0)])

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        if self._batches_seen + 1 == self._profiled[0] and is_first_process():
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0
            jax.profiler.start_trace(self._folder / "train", profiler_options=options)
            self._is_profiling = True

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        is_due = self._is_due_after(batch)
        self._latest_batch = self._batches_seen, time.monotonic()
        if self._batches_seen >= self._profiled[1]:
            self._stop_profiling()
        if is_due and is_first_process():
            self._run("train").scalars(
                "batch_{}", {**(logs or {}), **self._speed()}, self._batches_seen
            )

    def _speed(self) -> dict[str, float]:
        (first, began), (last, ended) = self._epoch_began, self._latest_batch
        is_known = self.write_steps_per_second and ended > began
        return {"steps_per_second": (last - first) / (ended - began)} if is_known else {}

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        figures = {**(logs or {}), **self._speed()}
        step = pop_step(figures, epoch)
        self._log_weights(epoch, step)
        if not is_first_process():
            return
        held_out: dict[str, Figures] = {}
        for name in list(figures):
            set_name, figure = split_name(name, self.params)
            if set_name is not None:
                held_out.setdefault(set_name, {})[figure] = figures.pop(name)
        if hasattr(self.model.optimizer, "learning_rate"):
            figures.setdefault("learning_rate", float(self.model.optimizer.learning_rate))
        self._run("train").scalars("epoch_{}", figures, step)
        for set_name, of_set in held_out.items():
            self._validation_run(set_name).scalars("epoch_{}", of_set, step)
        if self._lacks_graph:
            self._run("train").graph(self.model)
            self._lacks_graph = False

    def _log_weights(self, epoch: int, step: int) -> None:
        # Every process takes part in fetching a weight that is spread over several.
        if self.histogram_freq and epoch % self.histogram_freq == 0:
            for weight in self.model.weights:
                array = weight.numpy()
                if is_first_process():
                    self._run("train").weight(weight.path, array, step, self.write_images)
        if self.embeddings_freq and epoch % self.embeddings_freq == 0:
            from kerax.callbacks.events import write_embeddings

            layers = [x for x in all_layers(self.model) if hasattr(x, "embeddings_initializer")]
            tables = {layer.name: layer.weights[0].numpy() for layer in layers if layer.weights}
            given = self.embeddings_metadata or {}
            paths = given if isinstance(given, dict) else dict.fromkeys(tables, given)
            labels = {errors.one_of("Embedding", n, tables): os.fspath(p) for n, p in paths.items()}
            if is_first_process():
                write_embeddings(self._folder, tables, labels)

    def on_test_end(self, logs: Logs = None) -> None:
        optimizer = self.model.optimizer
        step = int(optimizer.iterations) if optimizer is not None else 0
        run = run_of(self.model)
        if is_first_process():
            curves = self._validation_run(run.validation_set if run else "")
            curves.scalars("evaluation_{}_vs_iterations", logs or {}, step)
        if not run:
            self._close()

    def on_train_end(self, logs: Logs = None) -> None:
        self._close()

    def _stop_profiling(self) -> None:
        if self._is_profiling:
            self._is_profiling = False
            jax.profiler.stop_trace()

    def _close(self) -> None:
        self._stop_profiling()
        while self._runs:
            self._runs.popitem()[1].close()


def _profiled_batches(given: Any) -> tuple[int, int]:
    parts = given.split(",") if isinstance(given, str) else jax.tree.leaves(given or 0)
    batches = [int(part) if str(part).strip().isdigit() else -1 for part in parts]
    if len(batches) > 2 or not 0 <= batches[0] <= batches[-1]:
        raise ValueError(
            f"profile_batch must be 0, a batch, or a first and a last batch such as (10, 20), got "
            f"{given!r}."
        )
    return (max(batches[0], 1), batches[-1]) if batches[-1] else (0, 0)
