"""A lock between processes on any nodes that share a file system."""

from pathlib import Path

from filelock import BaseFileLock, SoftFileLease

_LEASE_SECONDS = 60


def lock(path: Path) -> BaseFileLock:
    """Return a lock that needs no `flock`, which Lustre and NFS may refuse or keep to one node.

    The lock is a file that its holder renews. If the holder is killed, the lock is free at once on
    the same machine, and after a minute on any other.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    return SoftFileLease(f"{path}.lease", lease_duration=_LEASE_SECONDS, poll_interval=0.2)
