"""Running a model over data for `evaluate(report=True)`."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import numpy as np

from kerax.core.program import Program
from kerax.data.feed import Span
from kerax.engine.executor import Executor
from kerax.metrics.report import MultiOutputReport, Report
from kerax.models.compiled_loss import CompiledLoss
from kerax.models.outputs import Outputs
from kerax.support import errors, processes
from kerax.support.types import Nest, Tensor

if TYPE_CHECKING:
    from kerax.metrics.report.outcomes import Outcomes

# `evaluate`'s `report`: True or a kind, for all outputs or for each. False leaves one out.
Kinds: TypeAlias = bool | str | Sequence[bool | str] | Mapping[str, bool | str]
ClassNames: TypeAlias = Sequence[str] | Mapping[str, Sequence[str]]


def outcomes(
    loss: CompiledLoss | None,
    y: Tensor | None,
    outputs: Outputs,
    sample_weight: Tensor | None,
    kinds: Kinds = True,
    remainders: Nest[Tensor] | None = None,
) -> dict[str, list[Any]]:
    """The report's step, on outputs that are read as `loss` reads them."""
    from kerax.metrics.report.outcomes import KINDS, outcomes

    targets, weights = outputs.arrays(y, "y"), outputs.arrays(sample_weight, "sample_weight")
    lost = outputs.arrays(remainders, "y")
    conventions = loss.conventions(targets, outputs) if loss else {}
    # JAX would sort the keys of a plain dict.
    found: dict[str, list[Outcomes]] = collections.OrderedDict((n, []) for n in outputs.names)
    for index, (name, kind) in enumerate(zip(found, outputs.each(kinds, "report"), strict=True)):
        target, output = targets[index], outputs.values[index]
        named = None if kind in (None, True, False) else errors.one_of("report", kind, KINDS)
        if kind is False or (target is None and not named):
            continue
        with _naming(name, len(found) > 1):
            if target is None:
                raise ValueError(f"report={kind!r} needs targets, but the data has none. Pass y.")
            remainder = lost[index]
            if convention := conventions.get(index):
                output = convention.tagged(target, output)
                if remainder is not None:
                    remainder = convention.with_classes_last(remainder, output)[0]
                target, output = convention.with_classes_last(target, output)
            found[name] = outcomes(target, output, weights[index], named, remainder)
    if not any(found.values()):
        raise ValueError(
            "A report needs class labels or other targets, but the data has none for the outputs "
            "to report on. Pass y."
        )
    return found


@contextlib.contextmanager
def _naming(output: str, is_one_of_several: bool) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if is_one_of_several:
            error.args = (f"In the report for the output '{output}': {error}",)
        raise


class ReportExecutor(Executor):
    """Counts the outcomes of each dispatch as it ends, and so leaves callbacks nothing to log."""

    def begin(self) -> None:
        from kerax.metrics.report.tally import Tally

        super().begin()
        self._tallies: dict[str, Tally] = collections.defaultdict(Tally)

    def run(
        self, span: Span, first_index: int, program: Program | None = None
    ) -> dict[str, Tensor]:
        found = super().run(span, first_index, program)
        # A bad label raises here, before it is used as an index.
        self.settle()

        def rows(array: Tensor) -> np.ndarray:
            steps = processes.to_host(array)
            return (
                np.concatenate(steps[span.start : span.stop]) if span.block.capacity > 1 else steps
            )

        self._has_several = len(found) > 1
        for name, readings in found.items():
            if readings:
                with _naming(name, self._has_several):
                    self._tallies[name].add(jax.tree.map(rows, readings))
        return {}

    def report(
        self, class_names: ClassNames | None, reshuffled: bool
    ) -> Report | MultiOutputReport:
        """The report of the latest run, whose sums are then let go, with `class_names`."""
        tallies, reports = dict(self._tallies), {}
        self._tallies.clear()
        names: Mapping[str, Sequence[str] | None]
        if isinstance(class_names, Mapping):
            names = class_names
            if not names.keys() <= tallies.keys():
                raise ValueError(
                    f"class_names has the keys {list(names)}, but the outputs are {list(tallies)}. "
                    "Pass a list of names in the classes' order, or a dict of such lists by output."
                )
        else:
            classifying = [name for name, tally in tallies.items() if not tally.is_regression]
            names = dict.fromkeys(classifying or tallies, class_names)
        for name, tally in tallies.items():
            with _naming(name, self._has_several):
                reports[name] = tally.report(names.get(name), reshuffled)
        return MultiOutputReport(reports) if self._has_several else reports[name]
