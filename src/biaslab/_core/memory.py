"""How much more memory this process can take: the machine's, or less inside a container."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


class Layout(NamedTuple):
    """Where one version of Linux's control groups keeps its figures for memory."""

    controller: str
    limit: str
    usage: str
    file_cache: tuple[str, ...]  # lines of memory.stat: usage that Linux gives back on demand


LAYOUTS = (
    Layout("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    Layout(
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)


def available_memory() -> int:
    """In bytes. psutil sees the whole machine, whatever a container or a batch job is allowed."""
    available = psutil.virtual_memory().available
    for layout in LAYOUTS:
        for group in _control_groups(layout):
            with suppress(OSError, ValueError):  # no such group here, or its limit is "max"
                available = min(available, _room_in(group, layout))
    return available


def _control_groups(layout: Layout) -> Iterator[Path]:
    """The folders of this process's group and of those around it, since each may set a limit."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if layout.controller in controllers.split(","):
            group = PurePosixPath(name.lstrip("/"))
            yield from (MOUNT / layout.controller / level for level in (group, *group.parents))


def _room_in(group: Path, layout: Layout) -> int:
    limit, usage = (int((group / name).read_text()) for name in (layout.limit, layout.usage))
    statistics = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    return max(limit - usage + sum(int(statistics.get(name, 0)) for name in layout.file_cache), 0)
