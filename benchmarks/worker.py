"""One side of a race: runs a step for each line on stdin, and answers with a line of JSON."""

import ctypes
import importlib
import json
import os
import pkgutil
import resource
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

PR_SET_PDEATHSIG = 1


def memory_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    found = (int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))
    # getrusage also counts what the parent held when it forked, but some sandboxes have no VmHWM.
    return 1024 * next(found, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def die_with_parent() -> None:
    """A suspended process cannot notice that its parent has died, so have the kernel end it."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL)) != 0:
        raise OSError(ctypes.get_errno(), "prctl(PR_SET_PDEATHSIG) failed")


def profile(framework: ModuleType, step: Callable[[], Any]) -> dict[str, Any]:
    with framework.profiler.profile(with_flops=True) as profiler:
        # Its own time is what no kernel accounts for, such as Python's.
        with framework.profiler.record_function("the rest of the step"):
            getattr(step, "once", step)()
    by_name, by_shape = profiler.key_averages(), profiler.key_averages(group_by_input_shape=True)
    total = by_name.total_average()
    tables = by_name.table("self_cpu_time_total", 20), by_shape.table("self_cpu_time_total", 40)
    return {"flops": total.flops, "bytes": total.bytes_moved, "table": "\n".join(tables)}


def main() -> None:
    die_with_parent()
    # Keep whatever a framework prints out of the replies.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    framework_name, setup_name, options = sys.argv[1:]
    setup = pkgutil.resolve_name(setup_name)
    framework = importlib.import_module(framework_name)
    imported = memory_bytes("VmRSS")
    step = setup(framework, **json.loads(options))
    print(json.dumps("ready"), file=replies)
    for request in sys.stdin:
        if request.strip() == "profile":
            print(json.dumps(profile(framework, step)), file=replies)
            continue
        value = step()
        peak = memory_bytes("VmHWM")
        print(json.dumps({"value": value, "peak": peak, "imported": imported}), file=replies)


if __name__ == "__main__":
    main()
