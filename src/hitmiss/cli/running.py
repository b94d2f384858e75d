"""Running a command: progress, Ctrl-C, messages and the exit status."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

from hitmiss.errors import HitmissError
from hitmiss.gates import GateFailure
from hitmiss.redaction import redacted
from hitmiss.report.shown import printable
from hitmiss.sources.workspace import Workspace

GATE_FAILED, BAD_INPUT = 1, 2
_QUIET_SECONDS = 0.7  # a shorter job shows no progress bar


@contextmanager
def exit_status(urls: Sequence[str]) -> Iterator[None]:
    """Only a failed gate exits with 1, so that a job can tell a bad model from a bad run.

    No message holds a secret of `urls`.
    """

    def stop(status: int, *lines: str) -> NoReturn:
        for line in lines:
            print(printable(redacted(line, urls)), file=sys.stderr)
        raise SystemExit(status)

    try:
        yield
        sys.stdout.flush()
    except GateFailure as failure:
        stop(GATE_FAILED, *(f"Gate {line}" for line in str(failure).split("\n")))
    except HitmissError as error:
        stop(BAD_INPUT, f"Error: {error}")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # nothing left to flush
        if isinstance(error, BrokenPipeError):
            stop(BAD_INPUT)
        stop(BAD_INPUT, f"Error: Cannot write the output: {error.strerror}.")
    except Exception:
        import traceback

        stop(BAD_INPUT, *traceback.format_exc().splitlines(), "This is a bug in hitmiss.")


def patiently[T](job: Callable[[], T]) -> T:
    """Run `job` on another thread, since an engine's long call would keep Ctrl-C waiting."""
    outcome: list[T | BaseException] = []

    def work() -> None:
        try:
            outcome.append(job())
        except BaseException as error:
            outcome.append(error)

    thread = threading.Thread(target=work, daemon=True)
    heeded = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        heeded.append(signal.SIGHUP)
    before = {number: signal.signal(number, signal.default_int_handler) for number in heeded}
    try:
        thread.start()
        thread.join(_QUIET_SECONDS)
        if thread.is_alive() and sys.stderr.isatty():
            _show_progress(thread)
        while thread.is_alive():
            thread.join(0.1)
    except KeyboardInterrupt, OSError:  # the progress bar is first to miss a closed terminal
        _abandon()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]


def _show_progress(thread: threading.Thread) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("Counting", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        while thread.is_alive():
            for work in list(Workspace.active):
                with suppress(Exception):  # the workspace may close at any moment
                    if (done := work.progress()) is not None:
                        bar.update(task, total=1, completed=min(done, 0.99))
            thread.join(0.1)


def _abandon() -> NoReturn:
    for work in list(Workspace.active):
        with suppress(Exception):
            work.cancel()
        if work.scratch:
            shutil.rmtree(work.scratch, ignore_errors=True)
    with suppress(OSError):  # the terminal may be gone
        print("Interrupted.", file=sys.stderr, flush=True)
    os._exit(128 + signal.SIGINT)
