import collections

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kerax import tree

Pair = collections.namedtuple("Pair", "b a")


def _containers(parts):
    lists, dicts = st.lists(parts, max_size=2), st.dictionaries(st.sampled_from("zam"), parts)
    return st.one_of(
        lists,
        dicts,
        lists.map(tuple),
        lists.map(collections.deque),
        dicts.map(collections.OrderedDict),
        dicts.map(lambda x: collections.defaultdict(list, x)),
        st.builds(Pair, parts, parts),
    )


STRUCTURES = st.recursive(st.sampled_from([None, 1, 2, "text"]), _containers, max_leaves=5)


def outcomes(module, x, other):
    def pruned(part):
        return module.MAP_TO_NONE if part == 1 else "cut" if type(part) is tuple else None

    calls = [
        lambda: (module.is_nested(x), module.flatten(x), module.flatten_with_path(x)),
        lambda: module.pack_sequence_as(x, list(range(len(module.flatten(other))))),
        lambda: module.map_structure(str, x, none_is_leaf=False),
        lambda: module.map_structure(lambda *both: list(both), x, other),
        lambda: module.map_structure_up_to(module.map_structure(str, x), str, other),
        lambda: module.map_shape_structure(str, x),
        lambda: (module.traverse(pruned, x), module.traverse(pruned, [x], top_down=False)),
        lambda: module.lists_to_tuples(x),
        lambda: module.assert_same_structure(x, other),
        lambda: module.assert_same_paths(x, other),
    ]
    for call in calls:
        try:
            yield repr(call())
        except ValueError:
            yield "refused"


@settings(max_examples=40)
@given(x=STRUCTURES, y=STRUCTURES)
def test_results_and_refusals_are_those_of_keras(keras, x, y):
    for other in x, y, tree.lists_to_tuples(x), tree.map_structure(lambda leaf: [leaf], x):
        assert list(outcomes(tree, x, other)) == list(outcomes(keras.tree, x, other))


def test_dicts_pair_by_key_and_types_can_go_unchecked():
    first, second = collections.OrderedDict(b=1, a=2), {"a": 20, "b": 10}
    assert tree.map_structure(lambda x, y: x + y, first, second) == {"b": 11, "a": 22}
    tree.assert_same_structure([1], (1,), check_types=False)
    with pytest.raises(ValueError, match="at least one"):
        tree.map_structure(str)
