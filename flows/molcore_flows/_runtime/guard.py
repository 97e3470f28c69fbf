"""Runs a server, and ends it when the process that asked for it ends, even by SIGKILL.

    python -m molcore_flows._runtime.guard COMMAND...

The parent holds this process's standard input open and never writes to it.
"""

import contextlib
import os
import subprocess
import sys
import threading

import psutil

GRACE_SECONDS = 8


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    ending = threading.Lock()

    def watch_parent() -> None:
        os.read(0, 1)
        with ending:
            _end(child)

    threading.Thread(target=watch_parent, daemon=True).start()
    code = child.wait()
    with ending:
        sys.exit(code)


def _end(child: "subprocess.Popen[bytes]") -> None:
    family = psutil.Process().children(recursive=True)
    child.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_SECONDS)
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    main()
