"""The heap's settings last as long as their process, so they are tried in a new one."""

import platform
import subprocess
import sys

import pytest

PROGRAM = """
import threading
import psutil
from voxtick.common.garbage import keep_freed_memory, return_freed_memory, share_one_heap

def show_growth():
    print((psutil.Process().memory_info().rss - before) >> 20)

share_one_heap()
keep_freed_memory()
before = psutil.Process().memory_info().rss
(thread := threading.Thread(target=lambda: len(b"x" * 2**24))).start()
thread.join()
show_growth()
return_freed_memory()
show_growth()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_what_a_thread_frees_is_kept_until_it_is_returned():
    kept, left = map(int, subprocess.check_output([sys.executable, "-P", "-c", PROGRAM]).split())
    assert kept >= 14 and left <= 2
