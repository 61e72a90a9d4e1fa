"""On the path of the commands that the tests start: as in a plain install, there is no Triton."""

import sys

sys.modules["triton"] = None
