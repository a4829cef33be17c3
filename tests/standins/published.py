"""A generated copy of the paper's dataset, with its layout and irregularities, and a Hugging Face that serves it.

Each right answer can be read from the pixels, which `from_pixels` does.
"""

import hashlib
import io
import itertools
import json
import random
from pathlib import Path

from PIL import Image, ImageDraw

from connectomebench.tasks.colours import colour_counts
from standins.server import Response, Standin, route

REPOSITORY, REVISION = "jeffbbrown2/ConnectomeBench", "c0ffee" + "0" * 34
VIEWS = ("front", "side", "top")
LABELS = {
    "a": "a single soma and process(es)",
    "b": "multiple somas (and processes)",
    "c": "Processes without a soma: These can be axons, dendrites, synapses",
    "d": "Nucleus",
    "e": "Non-neuronal types. These can be glial cells, blood vessels.",
    "f": "None of the above.",
    "g": "Unsure",
}
BAR_PIXELS = 400
FIRST_IDS = {"mouse": 864691135000000001, "fly": 720575940600000001}


def picture(noise, blue_bars, orange_bars=0):
    image = Image.new("RGBA", (128, 128), (0, 0, 0, 0))
    left = noise.randrange(28)
    for n, colour in enumerate(["#1f77b4"] * blue_bars + ["#ff7f0e"] * orange_bars):
        ImageDraw.Draw(image).rectangle((left, 12 * n, left + 99, 12 * n + 3), colour)
    image.putpixel((noise.randrange(128), 100 + noise.randrange(28)), (0, noise.randrange(256), 0, 255))
    file = io.BytesIO()
    image.save(file, "png")
    return file.getvalue()


def from_pixels(text, pngs):
    bars = [[round(count / BAR_PIXELS) for count in colour_counts(png)] for png in pngs[::3]]
    marked = [orange == 2 if "orange" in text else blue == 2 for blue, orange in bars]
    if "letter" in text:
        answer = "abcde"[bars[0][0] - 1]
    elif "Option 1" in text:
        answer = marked.index(True) + 1
    else:
        answer = 1 if marked[0] else -1
    return f"<analysis>Counted the bars.</analysis>\n<ANSWER> **{answer}** </ANSWER>"


def write_copy(folder: Path, edits=6, per_class=2, species=("mouse",)):
    """Per species: a duplicate segment, one labelled none, one unsure, one edit with a single option, one with none."""
    for name in species:
        writer = _Writer(folder, name, FIRST_IDS[name])
        writer.segments(per_class)
        writer.split_errors(edits)
        writer.merge_errors(edits)
    return folder


def _change_options(folder, change):
    note = json.loads((path := folder / "generation_metadata.json").read_text())
    path.write_text(json.dumps(note | {"image_paths": {"options": change(note["image_paths"]["options"])}}))


# What the authors' generator leaves when a render fails, and what a download can.
DAMAGES = {
    "no options": lambda folder: _change_options(folder, lambda options: []),
    "only the distractor": lambda folder: _change_options(folder, lambda options: dict(list(options.items())[1:])),
    "no note": lambda folder: (folder / "generation_metadata.json").unlink(),
    "no record": lambda folder: folder.rename(f"{folder}9"),
    "another name": lambda folder: folder.rename(f"{folder}_old"),
    "half a note": lambda folder: (folder / "generation_metadata.json").write_text('{"base_neuron_id": "8'),
    "no picture": lambda folder: min(folder.glob("*.png")).unlink(),
    "half a picture": lambda folder: (png := min(folder.glob("*.png"))).write_bytes(png.read_bytes()[:90]),
}


def split_folders(copy, species="mouse"):
    """Those with two options."""
    return sorted(path for path in copy.glob(f"output/{species}_merge*/*") if len(list(path.iterdir())) == 7)


def write_list(copy, folders, species="mouse"):
    """The authors' list of split errors. Its columns are guessed from their list of merge errors."""
    rows = []
    for folder in folders:
        options = json.loads((folder / "generation_metadata.json").read_text())["image_paths"]["options"]
        rows.append({
            f"option_{n}_{view}_path": path
            for n, paths in enumerate(reversed(options.values()), 1)
            for view, path in paths["zoomed"].items()
        })  # fmt: skip
    lines = (json.dumps(row).replace("/", "\\/") for row in rows)  # As pandas writes them.
    (copy / f"{species}_split_error_annotations.jsonl").write_text("\n".join(lines))


class _Writer:
    def __init__(self, folder, species, first_id):
        self.folder, self.species = folder, species
        self.ids, self.noise = itertools.count(first_id, 2), random.Random(species)

    def write(self, name, data):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data)

    def table(self, name, rows):
        self.write(f"{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())

    def draw(self, stem, *bars):
        for view in VIEWS:
            self.write(f"{stem}_{view}.png", picture(self.noise, *bars))
        return {view: f"{stem}_{view}.png" for view in VIEWS}

    def record(self, number, is_merge, before):
        point = [self.noise.randrange(10**5, 10**6) + 0.875 for _ in "xyz"]
        fields = {"neuron_id": next(self.ids), "timestamp": 1631966863 + number, "is_merge": is_merge}
        return fields | {"operation_id": number, "interface_point": point, "before_root_ids": before}

    def segments(self, per_class):
        rows = []
        for letter in "abcde" * per_class + "fg":
            neuron, segment = next(self.ids), next(self.ids)
            paths = self.draw(f"output/{self.species}_segment_classification/{neuron}_{segment}", ord(letter) - 96)
            rows.append(
                {
                    "proofread_root_id": str(neuron),
                    "current_root_id": str(segment),
                    "species": self.species,
                    "unit": "nm",
                }
                | {f"{axis}{end}": nm for axis in "xyz" for end, nm in (("min", 1000.0), ("max", 9000.0))}
                | {f"{view}_path": path for view, path in paths.items()}
                | {"class": LABELS[letter]}
            )
        self.table(f"{self.species}_segment_annotations", [*rows, rows[0] | {"class": LABELS["d"]}])

    def split_errors(self, count):
        records = []
        for number in range(count + 1):
            base, partner, _ = self.noise.sample([next(self.ids) for _ in range(3)], 3)
            records.append(self.record(number, True, sorted([base, partner])))
        self.table(f"training_data/{self.species}_256nm", records)
        self.split_folders(records[:count])

    def split_folders(self, records):
        for number, record in enumerate(records):
            (base, partner), point = self.noise.sample(record["before_root_ids"], 2), record["interface_point"]
            distractor = next(self.ids)
            place = f"output/{self.species}_merge_2048nm/merge_{base}_" + "_".join(str(int(nm)) for nm in point)
            options = {
                str(option): {
                    "zoomed": self.draw(f"{place}/option_{option}_with_base_zoomed", 1, 1 + (option == partner))
                }
                for option in ([partner, distractor] if number else [partner])
            }
            note = {"base_neuron_id": str(base), "option_ids_processed": list(options), "merge_coords": point}
            self.write(
                f"{place}/generation_metadata.json", json.dumps(note | {"image_paths": {"options": options}}).encode()
            )

    def merge_errors(self, count):
        records, rows = [], []
        for number in range(1000, 1000 + count):
            records.append(record := self.record(number, False, [wrong := next(self.ids)]))
            ids, point = [str(wrong), str(record["neuron_id"])], record["interface_point"]
            place = f"output/{self.species}_split/base_" + "_".join([*sorted(ids), *(str(int(nm)) for nm in point)])
            row = {"operation_id": number, "timestamp": record["timestamp"], "split_coords": point}
            for n, name in enumerate(ids, 1):  # As published, the error always comes first.
                paths = self.draw(f"{place}/base_{name}_zoomed", 3 - n)
                row |= {f"option_{n}_neuron_id": name} | {
                    f"option_{n}_{view}_path": path for view, path in paths.items()
                }
            rows.append(row | {"neuron_with_merge_error": ids[0]})
        self.table(f"training_data/merge_error_only_{self.species}", records)
        self.table(f"{self.species}_merge_error_annotations", rows)


class Hub(Standin):
    def __init__(self, folder, token=None, **options):
        super().__init__(**options)
        self.folder, self.token, self.fetched = folder, token, []

    def dispatch(self, request):
        if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
            return Response({"error": "Invalid username or password."}, 401)
        return super().dispatch(request)

    @route("GET", f"/api/datasets/{REPOSITORY}(?:/revision/(.+))?")
    def info(self, request, revision):
        if revision not in (None, "main", REVISION):
            return Response({}, 404, {"X-Error-Code": "RevisionNotFound"})
        return {"id": REPOSITORY, "sha": REVISION}

    @route("GET", f"/api/datasets/{REPOSITORY}/tree/{REVISION}/(.+)")
    def tree(self, request, name):
        entries, start = sorted(self._existing(name).iterdir()), int(request.query.get("cursor", 0))
        page = [
            {"type": "directory", "oid": "0", "path": f"{name}/{entry.name}"} for entry in entries[start : start + 4]
        ]
        more = {"Link": f'<{self.url}{request.path}?cursor={start + 4}>; rel="next"'}
        return Response(page, headers=more if start + 4 < len(entries) else {})

    @route("GET HEAD", f"/datasets/{REPOSITORY}/resolve/{REVISION}/(.+)")
    def resolve(self, request, name):
        data = self._existing(name).read_bytes()
        self.fetched += [name] * (request.method == "GET")
        return Response(data, headers={"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "X-Repo-Commit": REVISION})

    def _existing(self, name):
        if not (self.folder / name).exists():
            raise Response({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": REVISION})
        return self.folder / name
