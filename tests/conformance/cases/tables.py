"""Lookup tables, and the vocabulary files that fill them."""

import numpy as np
from harness import array, f32, graph, i32, i64, iota, rand, strings


def export_sorted(tf, table, key_dtype, value_dtype, export=None):
    """The entries in an order that does not depend on the table's hash."""
    export = export or tf.raw_ops.LookupTableExportV2
    keys, values = export(table_handle=table, Tkeys=key_dtype, Tvalues=value_dtype)
    ranks = tf.strings.to_hash_bucket_fast(keys, 1 << 30) if keys.dtype == tf.string else keys
    order = tf.math.top_k(ranks, tf.size(ranks)).indices
    return tf.gather(keys, order), tf.gather(values, order)


@graph(repeat=1)
def static_tables(tf, run):
    ops = tf.raw_ops
    for key, value in [
        ("string", "int64"), ("string", "string"), ("string", "bool"), ("string", "float64"),
        ("int64", "string"), ("int64", "float32"), ("int32", "int32"),
    ]:  # fmt: skip
        table = ops.HashTableV2(key_dtype=key, value_dtype=value)
        keys, values = array(np.arange(-50, 50) * 3, key), rand(100, value)
        wanted = run.feed(array(rand((9, 11), np.int64, -150, 150), key))
        find = ops.LookupTableFindV2(table_handle=table, keys=wanted, default_value=rand((), value))
        export = export_sorted(tf, table, key, value)
        size = ops.LookupTableSizeV2(table_handle=table)
        for fetch in (find, size, export):
            run(fetch)
        run(ops.InitializeTableV2(table_handle=table, keys=keys, values=values))
        run(ops.LookupTableImportV2(table_handle=table, keys=keys, values=values))
        run([find, size, export])


@graph(repeat=1)
def static_table_errors(tf, run):
    ops = tf.raw_ops
    keys, values, default = (tf.compat.v1.placeholder(tf.int64) for _ in range(3))
    for fill in (ops.InitializeTableV2, ops.LookupTableImportV2):
        for given in ([[1, 1], [2, 3]], [[1, 2], [3]], [[], []], [[1, 2, 1], [5, 6, 5]]):
            table = ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
            run(
                fill(table_handle=table, keys=keys, values=values),
                {keys: given[0], values: given[1]},
            )
    run(ops.InitializeTableV2(table_handle=table, keys=i64([7]), values=i64([8])))
    run(ops.InitializeTableV2(table_handle=table, keys=i64([7]), values=f32([8])))
    run(ops.LookupTableInsertV2(table_handle=table, keys=i64([7]), values=i64([8])))
    run(ops.LookupTableRemoveV2(table_handle=table, keys=i64([1])))
    run(ops.LookupTableFindV2(table_handle=table, keys=i32([1]), default_value=i64(0)))
    find = ops.LookupTableFindV2(table_handle=table, keys=keys, default_value=default)
    for wanted, fallback in ((1, 0), ([], 0), ([1, 9], [0, 0, 0]), ([1, 9], [4]), ([8, 9], [3, 4])):
        run(find, {keys: wanted, default: fallback})


@graph(repeat=1)
def tables_share_by_name(tf, run):
    ops = tf.raw_ops
    first, second, other = (
        ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name=name)
        for name in "aab"
    )
    run(ops.InitializeTableV2(table_handle=first, keys=i64([1, 2]), values=i64([3, 4])))
    run([ops.LookupTableSizeV2(table_handle=table) for table in (second, other)])
    clash = ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.float32, shared_name="a")
    run(ops.LookupTableSizeV2(table_handle=clash))


@graph
def anonymous_tables(tf, run):
    ops = tf.raw_ops
    for make in (ops.AnonymousHashTable, ops.AnonymousMutableHashTable):
        table = make(key_dtype=tf.int64, value_dtype=tf.int64)
        before = ops.LookupTableSizeV2(table_handle=table)
        with tf.control_dependencies([before]):
            fill = ops.LookupTableImportV2(table_handle=table, keys=i64([1]), values=i64([3]))
        with tf.control_dependencies([fill]):
            run([before, ops.LookupTableSizeV2(table_handle=table)])


@graph
def mutable_tables(tf, run):
    ops = tf.raw_ops
    for key, value, shape in [
        ("int64", "float32", ()),
        ("string", "int64", ()),
        ("int64", "string", (2,)),
        ("string", "float32", (3,)),
    ]:
        if shape:
            table = ops.MutableHashTableOfTensorsV2(
                key_dtype=key, value_dtype=value, value_shape=shape
            )
        else:
            table = ops.MutableHashTableV2(key_dtype=key, value_dtype=value)
        everything = array(iota((20, 15), np.int64), key)
        fetches = [
            ops.LookupTableFindV2(
                table_handle=table, keys=everything, default_value=rand(default, value)
            )
            for default in (shape, (20, 15, *shape))
        ] + [ops.LookupTableSizeV2(table_handle=table), export_sorted(tf, table, key, value)]
        run(fetches)
        for count in (3, 200, 0, 50):
            keys = array(rand(count, np.int64, 0, 300), key)
            run(
                ops.LookupTableInsertV2(
                    table_handle=table, keys=keys, values=rand((count, *shape), value)
                )
            )
            run(
                ops.LookupTableRemoveV2(
                    table_handle=table, keys=array(rand(120, np.int64, 0, 300), key)
                )
            )
            run(fetches)
        run(
            ops.LookupTableInsertV2(table_handle=table, keys=keys, values=rand((49, *shape), value))
        )
        run(
            ops.LookupTableImportV2(table_handle=table, keys=keys, values=rand((50, *shape), value))
        )
        run(fetches)


@graph(repeat=1)
def dense_tables(tf, run):
    """The exported buckets must be TensorFlow's, since its Import takes them as they lie."""
    ops = tf.raw_ops
    for key, key_shape, shape in [
        ("int64", (), ()),
        ("string", (), (2,)),
        ("int64", (2,), (3,)),
        ("int32", (), ()),
    ]:
        empty, deleted = (array(np.full(key_shape, mark), key) for mark in (-1, -2))
        table, copy = (
            ops.MutableDenseHashTableV2(
                empty_key=empty,
                deleted_key=deleted,
                value_dtype=tf.float32,
                value_shape=shape,
                initial_num_buckets=8,
            )
            for _ in range(2)
        )
        keys = array(rand((25, *key_shape), np.int64, -1000, -2) * 7, key)
        run(ops.LookupTableInsertV2(table_handle=table, keys=keys[:20], values=rand((20, *shape))))
        buckets = ops.LookupTableExportV2(table_handle=table, Tkeys=key, Tvalues=tf.float32)
        run(list(buckets))
        run(ops.LookupTableRemoveV2(table_handle=table, keys=keys[:5]))
        run(ops.LookupTableImportV2(table_handle=copy, keys=buckets[0], values=buckets[1]))
        for handle in (table, copy):
            run(ops.LookupTableSizeV2(table_handle=handle))
            run(ops.LookupTableFindV2(table_handle=handle, keys=keys, default_value=rand(shape)))
        run(ops.LookupTableFindV2(table_handle=table, keys=empty[None], default_value=rand(shape)))
        run(
            ops.LookupTableInsertV2(
                table_handle=table, keys=deleted[None], values=rand((1, *shape))
            )
        )
    for wrong in ({"initial_num_buckets": 6}, {"max_load_factor": 1.0}, {"deleted_key": i64(0)}):
        arguments = {"empty_key": i64(0), "deleted_key": i64(1), "value_dtype": tf.int64} | wrong
        run(ops.LookupTableSizeV2(table_handle=ops.MutableDenseHashTableV2(**arguments)))


@graph(v1=True, repeat=1)
def tables_by_reference(tf, run):
    ops = tf.raw_ops
    dtypes = {"key_dtype": tf.string, "value_dtype": tf.int64}
    keys = strings(["a", "b", "c"])
    given, from_file = ops.HashTable(**dtypes), ops.HashTable(**dtypes)
    run(ops.InitializeTable(table_handle=given, keys=keys[:2], values=i64([4, 5])))
    path = run.path("words", b"c\na\n")
    run(
        ops.InitializeTableFromTextFile(
            table_handle=from_file, filename=path, key_index=-2, value_index=-1
        )
    )
    mutable, vectors = (
        ops.MutableHashTable(**dtypes),
        ops.MutableHashTableOfTensors(**dtypes, value_shape=[2]),
    )
    run(ops.LookupTableImport(table_handle=mutable, keys=keys[:1], values=i64([6])))
    run(ops.LookupTableInsert(table_handle=vectors, keys=keys[1:], values=i64([[1, 2], [3, 4]])))
    for table, default in ((given, -1), (from_file, -1), (mutable, -1), (vectors, [0, 0])):
        run(ops.LookupTableFind(table_handle=table, keys=keys, default_value=i64(default)))
        run(ops.LookupTableSize(table_handle=table))
        run(export_sorted(tf, table, tf.string, tf.int64, ops.LookupTableExport))


WORDS = ("string", "int64", -2, -1)
VOCABULARIES = [  # Contents; the dtypes and columns of keys and values; other attributes.
    (b"a\nb c\n\xff\n", WORDS, {}),
    (b"a\r\nb\rc\r\nlast", WORDS, {"offset": 5}),
    (b"a\tb\nc\n", ("int64", "string", -1, -2), {"offset": -1}),
    (b"a\nb\nc\n\n", WORDS, {"vocab_size": 2}),
    (b"a\nb\n\n", WORDS, {"vocab_size": 2}),
    (b"a\nb\n", WORDS, {"vocab_size": 2}),
    (b"a\nb\n", WORDS, {"vocab_size": 3}),
    (b"a\nb\n", WORDS, {"vocab_size": 0}),
    (b"a\n\nb\n", WORDS, {}),
    (b"a\nb\na\n", WORDS, {}),
    (b"", WORDS, {}),
    (b"", WORDS, {"vocab_size": 1}),
    (None, WORDS, {}),
    (b"x,1.5,\ny, -2e3 ,z\n", ("string", "float32", 0, 1), {"delimiter": ","}),
    (b"1\ta\t\n2\t\tb\n", ("int64", "string", 0, 2), {"offset": 3}),
    (b"1\t7\n2\t8\n", ("int32", "int32", 0, 1), {"offset": 3}),
    (b"10\n-20\n", ("int64", "int64", -2, -1), {}),
    (b"10\nten\n", ("int64", "int64", -2, -1), {}),
    (b"a\t1\nb\n", ("string", "int64", 0, 1), {}),
    (b"a\n", ("string", "int32", -2, -1), {}),
    (b"1\n", ("string", "float32", -2, -2), {}),
    (b"a\n", WORDS, {"delimiter": "::"}),
    # As editors and other systems save them.
    (b"\xef\xbb\xbfa\r\nb\r\n", WORDS, {}),
    (b"\xef\xbb\xbf1\n2\n", ("int64", "int64", -2, -1), {}),
    (b"\xef\xbb\xbf\na\n", WORDS, {}),
    (b"\xff\xfea\0\r\0\n\0b\0\r\0\n\0", WORDS, {}),
    (b"a\rb\rc\r", WORDS, {}),
    (b"a\r\r\nb\r\r\n", WORDS, {}),
    (b"a\r\nb\r", WORDS, {}),
    (b"a\r\nb\r\n\r", WORDS, {}),
    (b"a\r\n\r\nb\r\n", WORDS, {}),
    (b"a\r\nb\r\n\r\n", WORDS, {}),
    (b"a\nb\n\n", WORDS, {}),
    (b"\na\n", WORDS, {}),
    (b"\r", WORDS, {}),
    (b"a \n \n\tb\n\x1a", WORDS, {}),
    (b"a\nb", WORDS, {"vocab_size": 2}),
    (b"a\r\nb\r\n\r", WORDS, {"vocab_size": 3}),
    (b"a\t1\r\nb\t2\r\n", ("string", "int64", 0, 1), {}),
    (b"1\ta\r\n2\tb", ("int64", "string", 0, 1), {}),
]


@graph(repeat=1)
def vocabulary_files(tf, run):
    for number, (contents, (key, value, key_index, value_index), attrs) in enumerate(VOCABULARIES):
        table = tf.raw_ops.HashTableV2(key_dtype=key, value_dtype=value)
        fill = tf.raw_ops.InitializeTableFromTextFileV2(
            table_handle=table,
            filename=run.path(f"file{number}", contents),
            key_index=key_index,
            value_index=value_index,
            **attrs,
        )
        run(fill)
        run(fill)
        run(export_sorted(tf, table, key, value))
