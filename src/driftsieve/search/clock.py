"""When searching has to stop: at the deadline, or after Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from driftsieve.errors import notes


@dataclass
class Clock:
    deadline: float = math.inf  # on `time.monotonic`
    interrupted: bool = False
    whole: "Clock | None" = None  # this one stops no later than that
    ran_out: bool = False  # someone has been told that no time remains

    @classmethod
    def within(cls, seconds: float | None) -> "Clock":
        return cls(math.inf if seconds is None else time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        seconds = 0.0 if self.interrupted else max(0.0, self.deadline - time.monotonic())
        seconds = min(seconds, self.whole.remaining) if self.whole else seconds
        self.ran_out |= not seconds
        return seconds

    def part(self, share: float) -> "Clock":
        return Clock(time.monotonic() + share * self.remaining, whole=self)

    @contextmanager
    def stopping_on_ctrl_c(self) -> Iterator[None]:
        """The first Ctrl-C only stops the clock, so that it cannot strike half-way through a step.

        The second interrupts as usual. A program's own handler is left alone.
        """
        usual = signal.default_int_handler
        is_main = threading.current_thread() is threading.main_thread()
        if (
            self.interrupted
            or self.whole
            or not is_main
            or signal.getsignal(signal.SIGINT) is not usual
        ):
            yield
            return

        def stop(*_: object) -> None:
            signal.signal(signal.SIGINT, usual)
            self.interrupted = True
            notes.warning("finishing with the best features so far; Ctrl-C again cuts that short")

        signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)
