"""Running a model over data for `evaluate(report=True)`."""

from collections.abc import Sequence

from kerax.core.program import Program
from kerax.data.feed import Span
from kerax.engine.executor import Executor
from kerax.metrics import tally
from kerax.metrics.report import ClassificationReport
from kerax.models.compiled_loss import CompiledLoss
from kerax.models.outputs import Outputs
from kerax.support import processes
from kerax.support.types import Tensor


def outcomes(
    loss: CompiledLoss | None, y: Tensor | None, outputs: Outputs, sample_weight: Tensor | None
) -> dict[str, Tensor]:
    """The report's step, on an output that is read as `loss` reads it."""
    if len(outputs) != 1:
        raise ValueError(
            f"report=True needs a model with one output, but this one has {len(outputs)}. "
            "Make a model of the output that classifies: Model(model.input, output)."
        )
    (target,), (output,) = outputs.arrays(y, "y"), outputs.values
    if target is None:
        raise ValueError("report=True needs class labels, but the data has none. Pass y.")
    if loss and (convention := loss.conventions([target], outputs).get(0)):
        target, output = convention.with_classes_last(target, convention.tagged(target, output))
    return tally.outcomes(target, output, *outputs.arrays(sample_weight, "sample_weight"))


class ReportExecutor(Executor):
    """Counts the outcomes of each dispatch as it ends, and so leaves callbacks nothing to log."""

    def begin(self) -> None:
        super().begin()
        self._tally = tally.Tally()

    def run(
        self, span: Span, first_index: int, program: Program | None = None
    ) -> dict[str, Tensor]:
        found = super().run(span, first_index, program)
        # A bad label raises here, before it is used as an index.
        self.settle()
        steps = slice(span.start, span.stop) if span.block.capacity > 1 else ...
        self._tally.add({name: processes.to_host(x)[steps] for name, x in found.items()})
        return {}

    def report(self, class_names: Sequence[str] | None) -> ClassificationReport:
        """The report of the latest run, labelled with `class_names`."""
        return self._tally.report(class_names)
