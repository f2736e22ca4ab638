"""Run a command, and print its wall-clock seconds, CPU seconds and peak megabytes as JSON.

This is a process of its own because a command's peak starts at the size of whatever started it.
"""

import resource
import subprocess
import sys
import time

start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print([seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024])
sys.exit(0 if status == 3 else status)  # 3 is drift found
