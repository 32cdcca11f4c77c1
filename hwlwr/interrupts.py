"""Delivery of Ctrl-C and SIGTERM where Python would discard their exceptions."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

__all__ = ["SignalDeferrer", "redeliver_interrupts"]

_SIGNALS = signal.SIGINT, signal.SIGTERM
_REDELIVERY_SECONDS = 0.01


class SignalDeferrer:
    """Runs the main thread's signal handlers only at `end_deferral`. Deferrals may nest.

    LLVM calls back into Python during compilation. An exception raised there is discarded, and leaves
    the function half compiled.
    """

    def __init__(self) -> None:
        self._depth = 0
        self._handlers: dict[int, Any] = {}
        self._pending: list[int] = []

    def begin_deferral(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        if not self._depth:
            self._handlers = {
                number: signal.signal(number, lambda number, frame: self._pending.append(number))
                for number in _SIGNALS
                if callable(signal.getsignal(number))
            }
        self._depth += 1

    def end_deferral(self) -> None:
        if threading.current_thread() is not threading.main_thread() or not self._depth:
            return
        self._depth -= 1
        if not self._depth:
            for number, handler in self._handlers.items():
                signal.signal(number, handler)
        while self._pending:
            number = self._pending.pop()
            self._handlers[number](number, None)


@contextmanager
def redeliver_interrupts() -> Iterator[None]:
    """Send a signal again if its exception was raised in a finaliser or callback, which discards it."""
    previous_hook = sys.unraisablehook

    def handle_unraisable(unraisable: Any) -> None:
        if not issubclass(unraisable.exc_type, KeyboardInterrupt | SystemExit):
            previous_hook(unraisable)
            return
        number = signal.SIGINT if unraisable.exc_type is KeyboardInterrupt else signal.SIGTERM
        # Sent at once, it would be raised inside this hook and discarded again.
        arguments = threading.main_thread().ident, number
        threading.Timer(_REDELIVERY_SECONDS, signal.pthread_kill, arguments).start()

    sys.unraisablehook = handle_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
