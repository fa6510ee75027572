# The extension is one flat module. Each file here describes one of its areas.
from tenon._native.devices import *  # noqa: F403
from tenon._native.eager import *  # noqa: F403
from tenon._native.graph import *  # noqa: F403
from tenon._native.graph_gradient import *  # noqa: F403
from tenon._native.serving import *  # noqa: F403
from tenon._native.train import *  # noqa: F403
