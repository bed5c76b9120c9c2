"""Defines the exceptions whose message is shown to users, without a traceback."""

_LINES_SHOWN = 12


class UserError(Exception):
    """A fault that the user can mend. The message says what is wrong, where, and what to do."""

    def report(self) -> str:
        return f"error: {self}"


class NoCorpus(UserError):
    """A file is whole, but has nothing that is known to be in the config's two languages."""


def together(errors: list[UserError]) -> UserError:
    """Return one error that lists all of these, so that they can be mended in one go."""
    if len(errors) == 1:
        return errors[0]
    numbered = (f"\n\n{n}. " + str(e).replace("\n", "\n   ") for n, e in enumerate(errors, 1))
    return UserError(f"found {len(errors)} problems.{''.join(numbered)}\n")


def last_lines(output: str) -> str:
    """Return the end of some output, indented to stand inside a message."""
    lines = [line for line in output.splitlines() if line.strip()]
    return "".join(f"  {line[:300]}\n" for line in lines[-_LINES_SHOWN:])


def error_in(output: str) -> str | None:
    """Return the message of the `UserError` with which a process ended."""
    _, found, message = f"\n{output}".rpartition("\nerror: ")
    return message.strip() if found else None
