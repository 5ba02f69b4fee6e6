"""Distribution strategies, which go when all that they do is what kerax does by itself."""

from typing import Any

import libcst as cst
from libcst import matchers as m

from kerax.port.source import Source

_ON_ALL_DEVICES = (
    "tf.distribute.MirroredStrategy",
    "tf.distribute.get_strategy",
    "tf.distribute.experimental.CentralStorageStrategy",
)


def needless(source: Source) -> dict[Any, list[Any]]:
    """The assignments, `with` items and replica counts to replace, each with its imports."""
    found: dict[Any, list[Any]] = {}
    for call in filter(lambda call: _is_strategy(source, call), source.find(cst.Call)):
        parent, uses, assignments = source.parents[call], [call], []
        if m.matches(parent, m.Assign([m.AssignTarget(m.Name())])):
            name = parent.targets[0].target
            if not all(
                _is_strategy(source, source.assigned(b)) for b in source.scopes[name][name.value]
            ):
                continue
            uses, assignments = source.uses(name), [parent]
        replaced = [_needless_use(source, use) for use in uses]
        reference = source.resolve(call.func)
        if reference and all(replaced):
            found |= dict.fromkeys([*assignments, *replaced], reference.imports)
    return found


def _is_strategy(source: Source, node: Any) -> bool:
    if source.path(getattr(node, "func", None)) not in _ON_ALL_DEVICES:
        return False
    return all(m.matches(each, m.Arg(keyword=m.Name("cross_device_ops"))) for each in node.args)


def _needless_use(source: Source, node: cst.CSTNode) -> Any:
    attribute, item = source.parents[node], source.enclosing(node, cst.WithItem)
    if m.matches(attribute, m.Attribute(attr=m.Name("num_replicas_in_sync"))):
        return attribute
    is_scope = m.matches(attribute, m.Attribute(attr=m.Name("scope")))
    return (
        item
        if is_scope and item and item.item is source.parents[attribute] and not item.asname
        else None
    )
