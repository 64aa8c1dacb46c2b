"""Where a run's code is, as seen from another thread."""

import asyncio
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from django_quartz.jobs.values import storable_text

_OURS = __package__ or ""

Frames = list[tuple[FrameType, int]]


def describe_stack(thread: int | None, task: asyncio.Task[Any] | None, loop_thread: int | None) -> str:
    """An async job waits in its coroutine, in code that blocks its loop, or in sync_to_async."""
    parts = {"Its thread": _of_thread(thread)}
    if task is not None:
        coroutine: Any = task.get_coro()
        frames = _of_thread(loop_thread) if coroutine.cr_running else list(_awaited_by(coroutine))
        parts = {"Its coroutine": frames, **parts}
    return storable_text("\n".join(_format(title, frames) for title, frames in parts.items()))


def _of_thread(thread: int | None) -> Frames:
    innermost = sys._current_frames().get(thread or 0)
    return list(traceback.walk_stack(innermost))[::-1] if innermost else []


def _awaited_by(coroutine: Any) -> Iterator[tuple[FrameType, int]]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame, frame.f_lineno
        coroutine = coroutine.cr_await


def _format(title: str, frames: Frames) -> str:
    """From where the scheduler called the job."""
    ours = [index for index, (frame, _) in enumerate(frames) if frame.f_globals.get("__package__") == _OURS]
    lines = traceback.StackSummary.extract(frames[ours[0] if ours else 0 :]).format()
    return f"{title} (most recent call last):\n{''.join(lines)}"
