import gzip
import json

import pytest
from support import cli, solver, tiny


@pytest.mark.slow
def test_an_export_with_kinds_alone_still_tells_people_and_needs_no_solver_installed(lab):
    study = tiny(lab, *(solver("constant", name=name, tasks=["split-binary"]) for name in ("ada", "theirs")))
    cli("reproduce", study, "--out", lab)
    cli("export", study, "--out", lab)
    path = lab / "results/tiny/replies.json.gz"
    export = json.loads(gzip.decompress(path.read_bytes()))
    for sheet, kind in zip(export["sheets"], ("human", "not-installed"), strict=True):
        del sheet["category"], sheet["described_as"]
        sheet |= {"settings": {"kind": kind, "votes": 1}, "shortcut": False}
    path.write_bytes(gzip.compress(json.dumps(export).encode()))
    cli("report", path, "--out", lab)
    findings = json.loads((lab / "results/tiny-export/findings.json").read_text())
    assert findings["further"] == ["Among people, ada got 8 of 16 right."]
    assert "no solver clearly beats" in findings["best"] and "theirs (16 questions)" in findings["tested"]
