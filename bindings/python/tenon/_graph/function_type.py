"""What a concrete function takes and gives, as an `inspect.Signature`."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

from tenon._core import nest
from tenon._core.specs import TypeSpec
from tenon._graph import call_types


class Parameter(inspect.Parameter):
    """An argument of a trace."""

    @property
    def type_constraint(self) -> Any:
        """The specs or the Python value that it was traced with."""
        return self.annotation


class FunctionType(inspect.Signature):
    """A signature whose annotations are specs."""

    @classmethod
    def of(cls, signature: inspect.Signature, traced: Mapping[str, Any], output: Any) -> Self:
        """`traced` has the arguments by name, with the positional ones first."""
        kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
        rest = [f"{name}_" for name, kind in kinds.items() if kind is Parameter.VAR_POSITIONAL]
        parameters = []
        for name, value in traced.items():
            is_rest = name.startswith(tuple(rest))
            kind = kinds.get(name, Parameter.POSITIONAL_ONLY if is_rest else Parameter.KEYWORD_ONLY)
            parameters.append(Parameter(name, kind, annotation=value))
        return cls(parameters, return_annotation=output, __validate_parameters__=False)

    @property
    def output(self) -> Any:
        """The specs of the results, nested as they are."""
        return self.return_annotation

    @property
    def flat_inputs(self) -> list[Any]:
        """A `TensorSpec` for each tensor among the arguments."""
        return _flat([parameter.annotation for parameter in self.parameters.values()])

    @property
    def flat_outputs(self) -> list[Any]:
        """A `TensorSpec` for each tensor among the results."""
        return _flat(self.output)


def _flat(specs: Any) -> list[Any]:
    return call_types.components_of([x for x in nest.flatten(specs) if isinstance(x, TypeSpec)])
