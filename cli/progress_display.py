"""The progress bars and the compilation status, on stderr. Rich is imported only when there is something to show."""

import threading
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.live import Live
    from rich.progress import Progress

COMPILATION_STATUS = "Compiling kernels (first use only)..."


class ProgressDisplay:
    """Shows a live bar for the current step on a terminal. Each step leaves one final line, also in a log.

    While a kernel compiles, a terminal shows ``COMPILATION_STATUS`` below the bar. A log gets that line once.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()  # Kernels also compile in worker threads.
        self._step: str | None = None
        self._bar: Progress | None = None
        self._live: Live | None = None
        self._is_compiling = False
        self._has_logged_compilation = False

    def report_progress(self, step: str, done: int, total: int | None) -> None:
        """Update the bar of ``step``. A new step finishes the previous step's bar."""
        with self._lock:
            if self._bar is None or step != self._step:
                self._stop_live_display()
                self._step = step
                self._bar = self._create_bar(step, total)
                self._start_live_display()
            self._bar.update(self._bar.task_ids[0], completed=done, total=total)

    def report_compilation(self, is_compiling: bool) -> None:
        """Show or hide the compilation status."""
        with self._lock:
            if not self._console.is_interactive:
                if is_compiling and not self._has_logged_compilation:
                    self._console.print(COMPILATION_STATUS, highlight=False)
                    self._has_logged_compilation = True
                return
            self._is_compiling = is_compiling
            if self._bar is None and not is_compiling:
                self._stop_live_display()
            elif self._live is None:
                self._start_live_display()
            else:
                self._live.update(self._build_renderable(), refresh=True)

    def close(self) -> None:
        """Finish the last bar, and remove the compilation status."""
        with self._lock:
            self._stop_live_display()

    @cached_property
    def _console(self) -> Console:
        from rich.console import Console

        return Console(stderr=True)

    def _create_bar(self, step: str, total: int | None) -> Progress:
        from rich import progress

        bar = progress.Progress(
            progress.TextColumn("{task.description:<30}", markup=False),
            progress.BarColumn(bar_width=30),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
        )
        bar.add_task(step, total=total)
        return bar

    def _build_renderable(self) -> RenderableType:
        from rich.console import Group
        from rich.text import Text

        lines: list[RenderableType] = [] if self._bar is None else [self._bar]
        return Group(*lines, Text(COMPILATION_STATUS)) if self._is_compiling else Group(*lines)

    def _start_live_display(self) -> None:
        from rich.live import Live

        self._live = Live(
            self._build_renderable(),
            console=self._console,
            redirect_stdout=False,
            refresh_per_second=4,
            transient=self._bar is None,
        )
        self._live.start(refresh=True)

    def _stop_live_display(self) -> None:
        if self._live is None:
            return
        if self._bar is not None:
            self._live.update(self._bar)  # The final line has no compilation status.
        self._live.stop()
        if not self._console.is_interactive:
            self._console.line()  # Rich leaves a log's last line unterminated.
        self._live = None
