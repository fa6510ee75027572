"""The exceptions that the library raises, under TensorFlow's names."""

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16


class OpError(Exception):
    """The base of them all. `node_def` and `op` are None: the message names the node."""

    error_code: int = UNKNOWN

    def __init__(self, node_def: object, op: object, message: str, *args: object) -> None:
        super().__init__(node_def, op, message, *args)
        self.node_def = node_def
        self.op = op
        self.message = message
        if type(self) is OpError and args and isinstance(args[0], int):
            self.error_code = args[0]

    def __str__(self) -> str:
        return self.message


class CancelledError(OpError):
    """The run was cancelled."""

    error_code = CANCELLED


class UnknownError(OpError):
    """The cause is not known."""

    error_code = UNKNOWN


class InvalidArgumentError(OpError):
    """An input, an attribute or a graph is not valid."""

    error_code = INVALID_ARGUMENT


class DeadlineExceededError(OpError):
    """The run took longer than its timeout."""

    error_code = DEADLINE_EXCEEDED


class NotFoundError(OpError):
    """A file, a tag set, a signature or a resource is missing."""

    error_code = NOT_FOUND


class AlreadyExistsError(OpError):
    """What was to be created is there already."""

    error_code = ALREADY_EXISTS


class PermissionDeniedError(OpError):
    """The process may not read or write a file."""

    error_code = PERMISSION_DENIED


class ResourceExhaustedError(OpError):
    """Memory or disk space ran out."""

    error_code = RESOURCE_EXHAUSTED


class FailedPreconditionError(OpError):
    """The state is wrong for the call, as when a variable has no value yet."""

    error_code = FAILED_PRECONDITION


class AbortedError(OpError):
    """Another call got in the way."""

    error_code = ABORTED


class OutOfRangeError(OpError):
    """A position lies past the end."""

    error_code = OUT_OF_RANGE


class UnimplementedError(OpError):
    """The run needs an op or a feature that Tenon lacks."""

    error_code = UNIMPLEMENTED


class InternalError(OpError):
    """Tenon has a bug."""

    error_code = INTERNAL


class UnavailableError(OpError):
    """Something is out of reach for now."""

    error_code = UNAVAILABLE


class DataLossError(OpError):
    """A file is damaged."""

    error_code = DATA_LOSS


class UnauthenticatedError(OpError):
    """Credentials are missing."""

    error_code = UNAUTHENTICATED


class OperatorNotAllowedInGraphError(TypeError):
    """Python needs a tensor's value, which a graph has only when it runs."""


_TYPES = {kind.error_code: kind for kind in OpError.__subclasses__()}


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    """Returns the class for a status code."""
    return _TYPES.get(error_code, UnknownError)
