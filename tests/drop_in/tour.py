"""Runs every scenario on one library, and writes the records as JSON.

usage: python tour.py LIBRARY OUTPUT [SCENARIO...]
"""

import faulthandler
import json
import os
import sys
import traceback
from pathlib import Path

import tour_eager
import tour_functions
import tour_graphs
import tour_sessions
import tour_values
from recorder import Recorder

SECONDS_UNTIL_HUNG = 120
MODULES = (tour_values, tour_graphs, tour_functions, tour_sessions, tour_eager)
SCENARIOS = {each.__name__: each for module in MODULES for each in module.SCENARIOS}


def main(library, output, *names):
    faulthandler.enable()
    faulthandler.dump_traceback_later(SECONDS_UNTIL_HUNG, exit=True)
    recorder, records = Recorder(library), {}
    for name in names or SCENARIOS:
        recorder.record = records[name] = []
        try:
            SCENARIOS[name](recorder)
        except Exception:
            recorder.record.append(["exception", traceback.format_exc()])
    is_tenon = hasattr(recorder.library, "TN_Version")
    report = {"records": records, "called": sorted(recorder.called), "is_tenon": is_tenon}
    Path(output).write_text(json.dumps(report))
    # Scenarios leave sessions open, whose threads libtensorflow does not survive at exit.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
