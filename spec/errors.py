"""The one error that users see, and the limits on what they may hand us."""

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_NESTING = 100
MAX_MODELS = 10_000
MAX_INSTANCES = 4_096
MAX_SLOTS = 100_000  # of one sequence model that is simulated
MAX_REQUESTS = 1_000_000
MAX_SCENARIO_BYTES = 512 * 1024 * 1024  # room for that many requests, indented, with what a server did with each


class InputError(Exception):
    """A wrong call or unreadable input. The command line prints it and exits 2."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(cause, file, line)
        self.cause = cause
        self.file = file
        self.line = line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.cause}" if place else self.cause


class LimitError(InputError):
    """Input past one of the limits. Unlike a broken file, it ends the whole run."""
