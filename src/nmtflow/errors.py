"""The one exception that users are meant to read."""


class UserError(Exception):
    """A fault that the user can mend. The message says what is wrong, where, and what to do."""

    def report(self) -> str:
        return f"error: {self}"
