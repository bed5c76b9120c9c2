"""The text of a batch script."""

# `module` is a shell function, which a job has only if the submitting shell exported it.
_FIND_MODULE = """\
if ! type module &>/dev/null; then
    for file in "${MODULESHOME:-/none}/init/bash" /etc/profile.d/{modules,lmod,z00_lmod}.sh \\
        /etc/profile; do
        if [[ -r $file ]]; then source "$file" || true; fi
        if type module &>/dev/null; then break; fi
    done
fi"""
_MODULE_COMMANDS = {"module", "ml"}


def preamble(setup: list[str]) -> list[str]:
    """Runs the user's lines, and stops at the first that fails.

    Strict mode must come later, since `module` and `conda` read unset variables.
    """
    words = {word for line in setup for word in line.replace(";", " ").split()}
    return [*([_FIND_MODULE] if words & _MODULE_COMMANDS else []), "set -e", *setup]
