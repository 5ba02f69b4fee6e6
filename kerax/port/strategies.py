"""Distribution strategies, which go when all that they do is what kerax does by itself."""

import libcst as cst
from libcst import matchers as m

from kerax.port.source import Source

_ON_ALL_DEVICES = (
    "tf.distribute.MirroredStrategy",
    "tf.distribute.get_strategy",
    "tf.distribute.experimental.CentralStorageStrategy",
)


def needless(source: Source) -> dict[cst.CSTNode, list[cst.CSTNode]]:
    """The assignments, `with` items and replica counts to replace, each with its imports."""
    found: dict[cst.CSTNode, list[cst.CSTNode]] = {}
    for call in filter(lambda call: _is_strategy(source, call), source.find(cst.Call)):
        uses: list[cst.CSTNode] = [call]
        assignments = []
        if name := source.name_given(call):
            if not all(
                _is_strategy(source, source.assigned(b)) for b in source.scopes[name][name.value]
            ):
                continue
            uses, assignments = source.uses(name), [source.parents[call]]
        replaced = [_needless_use(source, use) for use in uses]
        reference = source.resolve(call.func)
        if reference and all(replaced):
            found |= dict.fromkeys([*assignments, *filter(None, replaced)], reference.imports)
    return found


def _is_strategy(source: Source, node: cst.CSTNode | None) -> bool:
    if not isinstance(node, cst.Call) or source.path(node.func) not in _ON_ALL_DEVICES:
        return False
    return all(m.matches(each, m.Arg(keyword=m.Name("cross_device_ops"))) for each in node.args)


def _needless_use(source: Source, node: cst.CSTNode) -> cst.CSTNode | None:
    attribute, item = source.parents[node], source.enclosing(node, cst.WithItem)
    if m.matches(attribute, m.Attribute(attr=m.Name("num_replicas_in_sync"))):
        return attribute
    is_scope = m.matches(attribute, m.Attribute(attr=m.Name("scope")))
    return (
        item
        if is_scope and item and item.item is source.parents[attribute] and not item.asname
        else None
    )
