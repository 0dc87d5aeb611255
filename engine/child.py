"""What each of the gateway's child processes does first."""

import ctypes
import signal
import sys

from . import logs

PR_SET_PDEATHSIG = 1


def become_child() -> None:
    logs.configure()
    # A supervisor may signal every process of a service, and the gateway needs its children while it drains.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # A child also ends when its socket closes, but one that is stopped or stuck would not see that.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
