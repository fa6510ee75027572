"""Runs graphs that Tenon wrote in real TensorFlow. Never imported beside Tenon.

usage: python -m harness.replay FILE     (replaces the pickled jobs in FILE with their results)
"""

import pickle
import sys
from pathlib import Path

from . import answers
from .client import Graph, Session, StatusError
from .isolation import isolated
from .oracle import libtensorflow


def last_outcome(job):
    graph_def, runs = job
    try:
        with Graph(libtensorflow(), graph_def) as graph, Session(graph) as session:
            return list(answers.play(session, runs))[-1]
    except StatusError as error:
        return error


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_bytes(pickle.dumps(list(isolated(last_outcome, pickle.loads(path.read_bytes())))))
