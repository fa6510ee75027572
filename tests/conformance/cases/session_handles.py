"""Tensors that a session keeps under handles."""

from harness import ALL, f32, graph, rand

DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"


@graph(repeat=1)
def only_fetched_handles_keep_tensors(tf, run):
    ops = tf.raw_ops
    keep = ops.GetSessionHandle(value=run.feed(f32([1, 2])) * 2, name="keep")
    name = tf.compat.v1.placeholder(tf.string, ())
    value = ops.GetSessionTensor(handle=name, dtype=tf.float32)
    delete = ops.DeleteSessionTensor(handle=name)
    run(keep)
    run(keep.op)
    run(tf.identity(keep))
    run(ops.GetSessionHandleV2(value=value).op, {name: f"keep;0;{DEVICE}"})
    run(keep)
    for number in range(5):
        run(value, {name: f"keep;{number};{DEVICE}"})
    first = {name: f"keep;0;{DEVICE}"}
    run(ops.GetSessionTensor(handle=name, dtype=tf.int32), first)
    run(delete, first)
    run(delete, first)
    run(value, first)


@graph(repeat=1)
def handles_keep_every_dtype(tf, run):
    for number, dtype in enumerate(ALL):
        value = run.feed(rand((2, 3), dtype))
        run(tf.raw_ops.GetSessionHandle(value=value, name=f"keep{number}"))
        run(
            tf.raw_ops.GetSessionHandleV2(
                value=tf.raw_ops.GetSessionTensor(
                    handle=f"keep{number};{2 * number};{DEVICE}", dtype=value.dtype
                )
            ).op
        )
