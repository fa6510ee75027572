import collections

import pytest
from both import tf

Point = collections.namedtuple("Point", ["y", "x"])


def test_mappings_flatten_by_sorted_key_and_keep_their_order():
    structure = collections.OrderedDict(b=[1, (2, None)], a=Point("text", {"k": 4}))
    assert tf.nest.flatten(structure) == ["text", 4, 1, 2, None]
    packed = tf.nest.pack_sequence_as(structure, range(5))
    assert list(packed.items()) == [("b", [2, (3, 4)]), ("a", Point(0, {"k": 1}))]
    assert (type(packed), type(packed["a"])) == (collections.OrderedDict, Point)


def test_leaves():
    assert tf.nest.flatten(3) == [3]
    assert tf.nest.pack_sequence_as("a", [5]) == 5
    assert [tf.nest.is_nested(x) for x in ("ab", {1}, (), {})] == [False, False, True, True]


def test_map_structure():
    assert tf.nest.map_structure(pow, {"a": [2, 3]}, {"a": [3, 2]}) == {"a": [8, 9]}
    assert tf.nest.map_structure(pow, [2], (3,), check_types=False) == [8]
    mapped = tf.nest.map_structure(abs, collections.defaultdict(list, a=-1))
    assert (mapped["a"], mapped["b"]) == (1, [])


@pytest.mark.parametrize(
    ("a", "b", "error"),
    [
        ([1], (1,), TypeError),
        ([1], [1, 2], ValueError),
        ([1], 1, ValueError),
        ({"a": 1}, {"b": 1}, ValueError),
        (Point(1, 2), collections.namedtuple("Point", ["a", "b"])(1, 2), TypeError),
    ],
)
def test_unlike_structures(a, b, error):
    with pytest.raises(error):
        tf.nest.assert_same_structure(a, b)


def test_packing_needs_the_right_count():
    for leaves in ([1], [1, 2, 3]):
        with pytest.raises(ValueError):
            tf.nest.pack_sequence_as([0, 0], leaves)
