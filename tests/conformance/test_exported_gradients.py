"""TensorFlow runs the functions, branches and loops that Tenon writes for gradients."""

import pickle

import numpy as np
from harness import answers, gradient_cases, gradient_check
from harness.cases import GRADIENTS_FOLDER, load_family
from harness.check import tenon
from harness.client import Graph, Session
from harness.isolation import isolated


def differentiate(case):
    """The GraphDef with two orders of gradients, the runs that compute them, and Tenon's result."""
    answer = gradient_cases.load(case)
    with Graph(tenon(), answer.variants[0].graph_def) as graph:
        first = graph.add_gradients(answer.ys, answer.xs, answer.levels[0].seeds)
        fetches = list(filter(None, first))
        for level in answer.levels[1:2]:
            seeds = [seed for seed, name in zip(level.seeds, first, strict=False) if name]
            second = graph.add_sparse_gradients(fetches, answer.xs, seeds)
            fetches += [name for parts in second for name in parts]
        runs = [*answer.setup, answers.Run(answer.feeds, fetches, [])]
        with Session(graph) as session:
            return (graph.graph_def(), runs), list(answers.play(session, runs))[-1]


def test_tensorflow_computes_the_same_from_the_exported_graph(tmp_path):
    cases = [case for name in ("control", "lists") for case in load_family(name, GRADIENTS_FOLDER)]
    gradient_cases.ask_oracle(gradient_check.ops_with_rules(), cases)
    exported = list(isolated(differentiate, cases))
    assert [each for each in exported if not isinstance(each, tuple)] == []
    path = tmp_path / "jobs"
    path.write_bytes(pickle.dumps([job for job, _ in exported]))
    answers.run_with_tensorflow("replay", path)

    failures = []
    for case, (_, ours), theirs in zip(
        cases, exported, pickle.loads(path.read_bytes()), strict=True
    ):
        if not isinstance(ours, list) or not isinstance(theirs, list):
            failures.append(f"{case}: {ours if isinstance(theirs, list) else theirs}")
        elif not all(
            a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-5)
            for a, b in zip(ours, theirs, strict=True)
        ):
            failures.append(f"{case}: Tenon gives {ours}, and TensorFlow {theirs}")
    assert not failures, "\n".join(failures)
