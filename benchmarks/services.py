"""Against loopback stand-ins, so these show our own overheads and nothing about the real services."""

import contextlib
import io
import time

import numpy as np
from standins.cave import TOKEN, Cave, dataset
from standins.models import Models
from support import command, datasets, snemi_study, solver, write_study

from benchmarks.common import seconds, stages

CONCURRENCY, LATENCY_S = 64, 1
LENGTH_UM, BREAKS = 300, 5


def api(folder):
    """1,920 requests of three real pictures each: 192 questions with 10 votes. Timed at the server."""
    out, arrivals = folder / "api", []
    for kind in ("openai", "anthropic"):
        with Models(lambda text, pngs: "<answer>1</answer>", latency_s=LATENCY_S) as server:
            server.intercept = lambda request: arrivals.append(time.monotonic()) if request.body else None
            url = server.url + "/v1" * (kind == "openai")
            entry = solver(kind, model="m", base_url=url, votes=10, concurrency=CONCURRENCY)
            command(
                "run", snemi_study(out, more='max_edits = 96\ntasks = ["split-binary"]', solvers=entry), "--out", out
            )
        share = len(arrivals) / (arrivals[-1] - arrivals[0] + LATENCY_S) / (CONCURRENCY / LATENCY_S)
        yield f"{kind} stand-in", f"{share:.0%} of the ideal rate, {stages(out)['eval-api']['peak_memory_mb']:.0f} MB"
        arrivals.clear()


def _bundle():
    """Sixteen touching, rough neurites, each broken at seeded places."""
    random, length = np.random.default_rng(0), LENGTH_UM * 1000 // 32
    z, y, x = np.ogrid[:32, :40, :length]
    body = 1 + (z + (x // 5) % 2) // 8 % 4 * 4 + (y + (x // 7) % 2) // 10 % 4
    breaks = np.sort(random.integers(200, length - 200, (17, BREAKS)))
    piece = np.array([np.searchsorted(own, np.arange(length)) for own in breaks])
    return (body * 10 + piece[body, x]).astype(np.int32), body.astype(np.int32)


def cave(folder):
    """Split-error items on synthetic neurons 300 um long, with 50 ms latency.

    Ours is the whole prep stage under strict, from nothing, with its start-up and all its look-ups. The baseline only
    fetches, for the same items, blue and both candidates whole with cloud-volume, one after another.
    """
    from cloudvolume import CloudVolume
    from support import items

    with Cave.replaying(*_bundle(), (32, 32, 40), 0.01) as server:
        study = write_study(
            folder / "cave", f'name = "long"\ntasks = ["split-choice"]\n{dataset(server, min_vertices=1000)}'
        )
        command("prep", study, "--out", folder / "cave/warm", CAVE_TOKEN=TOKEN)
        roots = [int(root) for item in items(study, folder / "cave/warm") for root in set(item.segments)]
        volume = CloudVolume(
            f"graphene://{server.url}/segmentation/table/toy", secrets={"token": TOKEN}, progress=False
        )
        for root in set(roots):
            volume.mesh.fetch_manifest(root, level=12)
        server.latency_s, server.bytes_sent = 0.05, 0
        ours = seconds(lambda: command("prep", study, "--out", folder / "cave/cold", CAVE_TOKEN=TOKEN))
        our_bytes, server.bytes_sent = server.bytes_sent, 0
        with contextlib.redirect_stdout(io.StringIO()):
            theirs = seconds(lambda: [volume.mesh.get(root) and None for root in roots])
    yield "items", len(datasets(study, folder / "cave/cold")[0].items)
    whole = server.bytes_sent
    yield "bytes", f"{our_bytes / 1e6:.1f} MB, whole meshes {whole / 1e6:.1f} MB, {whole / our_bytes:.1f}x"
    yield "time", f"{ours:.1f} s, whole meshes {theirs:.1f} s, {theirs / ours:.1f}x"
