"""Work in child processes, so that a crash or a hang costs only one item."""

import dataclasses
import os
import pickle
import signal
import sys
import traceback

# TensorFlow takes 80 seconds of a slow core to export one of the Keras models.
SECONDS_PER_ITEM = 400


@dataclasses.dataclass
class Crash:
    cause: str
    signal: int = 0  # 0 for a Python exception.


def isolated(function, items):
    """Yields `function(item)`, or a Crash, for each item. One child serves until it dies."""
    done = 0
    while done < len(items):
        reader, writer = os.pipe()
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            os.close(reader)
            serve(function, items[done:], writer)
        os.close(writer)
        with os.fdopen(reader, "rb") as results:
            while results.peek(1):
                done += 1
                yield pickle.load(results)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != 0 and done < len(items):
            done += 1
            cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            yield Crash("hung" if -code == signal.SIGALRM else f"crashed ({cause})", -code)


def serve(function, items, writer):
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        with os.fdopen(writer, "wb") as results:
            for item in items:
                signal.alarm(SECONDS_PER_ITEM)
                try:
                    result = function(item)
                except Exception:
                    result = Crash(traceback.format_exc(limit=-3)[-1500:])
                pickle.dump(result, results)
                results.flush()
        os._exit(0)
    finally:
        os._exit(1)
