"""The little of the C API that loading, running, training and saving a model need."""

import ctypes as c

import numpy as np

OPTIMIZERS = "sgd momentum adagrad rmsprop ftrl adam adamw".split()
LOSSES = "custom mse mae huber binary categorical sparse".split()
TYPES = {"float32": 1, "float64": 2, "int32": 3, "int64": 9}
NUMBERS = """learning_rate weight_decay momentum epsilon initial_accumulator rho beta1 beta2
learning_rate_power l1 l2 l2_shrinkage beta""".split()


class Output(c.Structure):
    _fields_ = (("oper", c.c_void_p), ("index", c.c_int))


class OptimizerConfig(c.Structure):
    _fields_ = (
        ("kind", c.c_int),
        ("v1", c.c_bool),
        *((name, c.c_double) for name in NUMBERS),
        *((name, c.c_bool) for name in ("nesterov", "centered", "amsgrad")),
    )


class TrainerConfig(c.Structure):
    _fields_ = (
        ("signature", c.c_void_p),
        ("output", c.c_char_p),
        ("loss", c.c_int),
        ("from_logits", c.c_bool),
        ("huber_delta", c.c_double),
        ("custom_loss", Output),
        ("optimizer", OptimizerConfig),
        ("variables", c.c_void_p),
        ("num_variables", c.c_int),
    )


class Batch(c.Structure):
    _fields_ = (
        ("names", c.POINTER(c.c_char_p)),
        ("values", c.POINTER(c.c_void_p)),
        ("count", c.c_int),
        ("labels", c.c_void_p),
    )


class Pointer(c.c_void_p):
    """ctypes leaves a subclass as it is, so it can be passed back."""


class Model:
    """A SavedModel in the library at `library_path`, which is Tenon's or TensorFlow's."""

    def __init__(self, library_path, directory, tag="serve"):
        self.library = c.CDLL(str(library_path))
        # The Python package's copy has names of its own, to share a process with TensorFlow.
        self.prefix = "TN_python_" if hasattr(self.library, "TN_python_TF_NewStatus") else ""
        self.status, self.graph = self.call("TF_NewStatus"), self.call("TF_NewGraph")
        options, tags = self.call("TF_NewSessionOptions"), (c.c_char_p * 1)(tag.encode())
        arguments = options, None, bytes(directory), tags, 1, self.graph, None
        self.session = self.checked("TF_LoadSessionFromSavedModel", *arguments)
        self.trainer = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.trainer:
            self.call("TN_DeleteTrainer", self.trainer)
        self.checked("TF_DeleteSession", self.session)

    def call(self, name, *arguments, result=Pointer):
        function = self.library[self.prefix + name]
        function.restype = result
        return function(*arguments)

    def checked(self, name, *arguments, result=Pointer):
        value = self.call(name, *arguments, self.status, result=result)
        if self.call("TF_GetCode", self.status, result=c.c_int):
            raise RuntimeError(self.call("TF_Message", self.status, result=c.c_char_p).decode())
        return value

    def tensor(self, array):
        dims, size = (c.c_int64 * array.ndim)(*array.shape), c.c_size_t(array.nbytes)
        tensor = self.call("TF_AllocateTensor", TYPES[array.dtype.name], dims, array.ndim, size)
        c.memmove(self.call("TF_TensorData", tensor), array.tobytes(), array.nbytes)
        return tensor

    def output(self, name):
        node, index = name.split(":")
        return Output(self.call("TF_GraphOperationByName", self.graph, node.encode()), int(index))

    def run(self, feed, value, fetch):
        """Returns the floats of one tensor, flattened."""
        feeds = c.byref(self.output(feed)), c.byref(self.tensor(value)), 1
        fetches = c.byref(self.output(fetch)), c.byref(result := Pointer()), 1
        self.checked("TF_SessionRun", self.session, None, *feeds, *fetches, None, 0, None)
        size = self.call("TF_TensorByteSize", result, result=c.c_size_t)
        return np.frombuffer(c.string_at(self.call("TF_TensorData", result), size), np.float32)

    def start_training(self, optimizer, loss, output=None, from_logits=False, **fields):
        """Returns the names of the variables that are trained."""
        kind = OPTIMIZERS.index(optimizer)
        config = self.call("TN_DefaultOptimizer", kind, result=OptimizerConfig)
        for name, value in fields.items():
            setattr(config, name, value)
        signatures = self.call("TN_SessionSignatures", self.session)
        signature = self.checked("TN_SignaturesFind", signatures, b"serving_default")
        output = output and output.encode()
        whole = TrainerConfig(signature, output, LOSSES.index(loss), from_logits, optimizer=config)
        self.trainer = self.checked("TN_NewTrainer", self.session, c.byref(whole))
        names = self.call("TN_TrainerVariables", self.trainer)
        count = self.call("TN_StringsCount", names, result=c.c_int)
        return [
            self.call("TN_StringsAt", names, i, result=c.c_char_p).decode() for i in range(count)
        ]

    def step(self, labels, **inputs):
        names = (c.c_char_p * len(inputs))(*map(str.encode, inputs))
        values = (c.c_void_p * len(inputs))(*map(self.tensor, inputs.values()))
        batch = Batch(names, values, len(inputs), self.tensor(labels))
        return self.checked("TN_TrainerStep", self.trainer, c.byref(batch), result=c.c_double)

    def save(self, directory):
        self.checked("TN_SessionSave", self.session, bytes(directory))
