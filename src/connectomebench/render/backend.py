"""Finds a kind of offscreen window that works here."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from connectomebench.core.errors import UnavailableError

CHOICE = "VTK_DEFAULT_OPENGL_WINDOW"
EGL, OSMESA = "vtkEGLRenderWindow", "vtkOSOpenGLRenderWindow"
PROBE = "from connectomebench.render.window import Window; print(Window().describe())"
PROBE_TIMEOUT_S = 120


@cache
def choose_backend() -> str:
    """Tells VTK, in this process, which window to open, and returns the name of what will draw.

    VTK aborts the process when its graphics library is missing, so each kind is tried in a process of its own.
    """
    for window in _candidates():
        environment = os.environ | ({CHOICE: window} if window else {})
        try:
            probe = subprocess.run(
                [sys.executable, "-c", PROBE], env=environment, capture_output=True, timeout=PROBE_TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            continue
        if probe.returncode == 0:
            os.environ.update(environment)
            return probe.stdout.decode().strip()
    if sys.platform == "darwin":
        raise UnavailableError("cannot open an offscreen window; log in to the Mac's desktop, or use RUNNER=docker")
    raise UnavailableError(
        "cannot draw: no graphics library works without a screen. Install one with "
        "`sudo apt-get install libosmesa6` (Debian, Ubuntu) or `sudo dnf install mesa-libEGL mesa-dri-drivers` "
        "(Fedora, RHEL), or use RUNNER=docker"
    )


def _candidates() -> list[str]:
    if CHOICE in os.environ or sys.platform == "darwin":
        return [""]
    has_gpu = Path("/dev/nvidiactl").exists() or any(Path("/dev/dri").glob("renderD*"))
    return [EGL, OSMESA] if has_gpu else [OSMESA, EGL]
