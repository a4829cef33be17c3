"""Puts the fake NEURD together with what it is to replay."""

import json
import shutil
from pathlib import Path

from support import shared

SOURCE = Path(__file__).with_name("neurd")
SEGMENT = "864691135510518224"


def recorded():
    """What the real NEURD found on this segment."""
    return json.loads(shared("data/neurd/run_filtering_info.json").read_text())["filtering_info"]


def write_checkout(folder, **scripts):
    shutil.copytree(SOURCE / "checkout", folder, dirs_exist_ok=True)
    (folder / "replay.json").write_text(json.dumps({"default": [recorded()]} | scripts))
    tutorial = folder / "Applications/Tutorials/Auto_Proof_Pipeline/Double_Soma"
    tutorial.mkdir(parents=True, exist_ok=True)
    for name in (f"meshes/{SEGMENT}.off", f"neurd/{SEGMENT}_synapses.csv"):
        shutil.copyfile(shared(f"data/{name}"), tutorial / Path(name).name)
    return folder
