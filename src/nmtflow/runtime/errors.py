"""Defines the exceptions whose message is shown to users, without a traceback."""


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
