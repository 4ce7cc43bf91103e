import signal

_SIGNAL_DURING_AN_IMPORT = """
import os, signal, sys
from bcs_sync.cli.main import main

def terminate(event, arguments):
    if event == "import" and arguments[0] == "workers.schedule":
        os.kill(os.getpid(), signal.SIGTERM)

sys.addaudithook(terminate)
main()
"""


def test_a_beat_that_is_stopped_while_it_starts_ends_without_a_traceback(fleet):
    fleet.add_cluster()
    done = fleet.run("-c", _SIGNAL_DURING_AN_IMPORT, "beat", program="python", expect=-signal.SIGTERM)
    assert done.stderr == ""
