"""How long a call may take, and how often a passing fault is tried again."""

import asyncio
import math
import os
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from runner.errors import SetupError
from runner.models.failures import TransientError
from runner.models.interface import Fault, ModelError, Reply

FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0
ATTEMPTS = 6  # about 15 s of waiting
PATIENT_ATTEMPTS = 14  # about four minutes
UNREACHABLE_SECONDS = 1.0


@dataclass(frozen=True)
class Timeouts:
    call: float
    """For one call with all its retries."""
    stall: float
    """For silence in a reply that has begun."""

    @classmethod
    def from_environment(cls) -> "Timeouts":
        call = _seconds("RUNNER_MODEL_TIMEOUT", 1200)
        return cls(call, _seconds("RUNNER_MODEL_STALL", min(60, call / 3)))


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable, "").strip()
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise SetupError(f"{variable} is {text!r}. Set it to a number of seconds above 0.")
    return seconds


class Backoff:
    """One server's retry policy.

    A server that has worked is waited for, since the user may have walked away. One that never
    has is more likely a mistake in the set-up, and the user is still watching.
    """

    def __init__(self, url: str, seconds: float, *, may_recover: bool) -> None:
        self._url = url
        self._seconds = seconds
        self._may_recover = may_recover
        self._has_worked = False

    async def call(
        self, attempt: Callable[[], Awaitable[Reply]], on_fault: Callable[[Fault], None]
    ) -> Reply:
        deadline = asyncio.timeout(self._seconds)
        retrying = AsyncRetrying(
            sleep=asyncio.sleep,
            retry=retry_if_exception_type(TransientError),
            wait=_wait,
            stop=self._should_stop,
            before_sleep=lambda state: self._report(state, on_fault),
            retry_error_callback=self._give_up,
        )
        try:
            async with deadline:
                reply: Reply = await retrying(attempt)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise ModelError(
                f"{self._url} gave no complete reply in {self._seconds:g} s. If the server is "
                "only slow, set RUNNER_MODEL_TIMEOUT to more seconds."
            ) from None
        self._has_worked = self._may_recover
        return reply

    def _report(self, state: RetryCallState, on_fault: Callable[[Fault], None]) -> None:
        fault = _fault(state)
        if self._has_worked or not fault.unreachable:  # or the error would say it again at once
            on_fault(Fault(str(fault), state.upcoming_sleep))

    def _should_stop(self, state: RetryCallState) -> bool:
        fault = _fault(state)
        next_attempt_at = (state.seconds_since_start or 0) + state.upcoming_sleep
        if next_attempt_at >= self._seconds:
            return True
        if self._has_worked or fault.starting_up:
            return state.attempt_number >= PATIENT_ATTEMPTS
        if fault.unreachable and next_attempt_at > UNREACHABLE_SECONDS:
            return True
        return state.attempt_number >= ATTEMPTS

    def _give_up(self, state: RetryCallState) -> None:
        self._has_worked = False  # later runs need not each sit out the same outage
        fault, attempts = _fault(state), state.attempt_number
        tried = f" Gave up after {attempts} attempts." if attempts > 1 else ""
        asked = f" It asks for a wait of {fault.retry_after:.0f} s." if fault.retry_after else ""
        raise ModelError(f"{fault}{tried}{asked} {fault.remedy}")


def _fault(state: RetryCallState) -> TransientError:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, TransientError)
    return fault


def _wait(state: RetryCallState) -> float:
    if asked := _fault(state).retry_after:
        return asked + random.uniform(0, FIRST_WAIT / 2)
    return min(FIRST_WAIT * 2.0 ** (state.attempt_number - 1), LONGEST_WAIT) * random.uniform(
        0.7, 1
    )
