"""Count the CPU cores that this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
# Where each version of Linux's control groups stores a quota and its period: a hierarchy's subdirectory, and the files.
_QUOTA_FILES = (("", ("cpu.max",)), ("cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")))


def count_usable_cores() -> int:
    """Return the number of cores in the CPU affinity, or a container's CPU quota, rounded up, if that is lower."""
    return min([os.process_cpu_count() or 1, *map(math.ceil, _read_cpu_quotas())])


def _read_cpu_quotas() -> list[float]:
    """Return the quotas, in cores, of this process's control groups and of their ancestors."""
    groups = {Path()}
    with suppress(OSError):
        for line in _CGROUP_MEMBERSHIP_FILE.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if {"", "cpu"} & set(controllers.split(",")):  # Version 2 lists no controllers.
                own_group = Path(path.lstrip("/"))
                groups |= {own_group, *own_group.parents}
    quotas = []
    for group in groups:
        for hierarchy, file_names in _QUOTA_FILES:
            with suppress(OSError, ValueError):  # Without a quota, the value is "max" in version 2 and -1 in version 1.
                text = " ".join((_CGROUP_ROOT / hierarchy / group / name).read_text() for name in file_names)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(quota / period)
    return quotas
