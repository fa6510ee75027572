"""Classes for annotations and `isinstance`: `tf.types.experimental.ConcreteFunction`."""

from tenon._graph import concrete_function, function


class experimental:
    """What `tf.function` and its `get_concrete_function` return."""

    ConcreteFunction = concrete_function.ConcreteFunction
    PolymorphicFunction = GenericFunction = function.Function
