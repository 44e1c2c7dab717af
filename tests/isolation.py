"""Run a test's body in a new interpreter, so that a crash or a hang fails one test only."""

import inspect
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time

import pytest
from samples import EXACT

PRELUDE = f"""\
import os, pickle, signal, threading, time
import numpy as np
import rforest
EXACT = {EXACT!r}
"""

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")


def command_for(body, arguments=()):
    source = textwrap.dedent(inspect.getsource(body))
    # -P keeps the checkout's source folder from shadowing the installed package.
    return [sys.executable, "-P", "-c", f"{PRELUDE}{source}\n{body.__name__}(*{arguments!r})\n"]


def run(command, timeout=300, cwd=None, **environment):
    """Run a command that must succeed, and return what it printed."""
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=timeout,
        cwd=cwd or tempfile.gettempdir(),
        env=os.environ | environment,
    )
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout}\n{done.stderr[-3000:]}"
    return done.stdout


def run_isolated(body, *arguments, **environment):
    return run(command_for(body, arguments), **environment)


def assert_stops_on_sigint(body, *arguments, allowed_seconds=2.0):
    """`body` prints "started", works without end, and prints "stopped" on Ctrl-C."""
    with subprocess.Popen(command_for(body, arguments), stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        try:
            assert child.stdout.readline().strip() == "started"
            time.sleep(0.4)
            child.send_signal(signal.SIGINT)
            watchdog.cancel()
            watchdog = threading.Timer(allowed_seconds, child.kill)
            watchdog.start()
            answer = child.stdout.readline().strip()
            assert answer == "stopped", f"no KeyboardInterrupt in {allowed_seconds} s"
        finally:
            watchdog.cancel()
            child.kill()
