"""Every op, as a function that takes its inputs and attributes by keyword.

One output comes back as a tensor, or a list of them, and several as a named tuple.
"""

import typing  # Not its `Any`, which would hide the op.


def __getattr__(name: str) -> typing.Any:
    from tenon._core import execute, op_defs

    if name == "__all__":
        return op_defs.names()
    if name.startswith("_") or op_defs.find(name) is None:
        raise AttributeError(f"Tenon has no op named {name!r}")
    globals()[name] = execute.raw_op(name)
    return globals()[name]


def __dir__() -> list[str]:
    from tenon._core import op_defs

    return op_defs.names()
