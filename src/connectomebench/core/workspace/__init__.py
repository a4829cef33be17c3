"""A study's folders. No other code knows where things lie."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from connectomebench.core.errors import BenchError
from connectomebench.core.files import digest, sha256, whole_path, write_json
from connectomebench.core.records import VIEWS, Dataset, Scene
from connectomebench.core.study import DatasetSpec, Study
from connectomebench.core.terminal import say
from connectomebench.core.workspace.added import AddedSolvers
from connectomebench.core.workspace.features import FeatureStore
from connectomebench.core.workspace.meshes import MeshStore
from connectomebench.core.workspace.people import People
from connectomebench.core.workspace.pictures import PictureStore
from connectomebench.core.workspace.slices import SliceStore
from connectomebench.core.workspace.stores import Cache, ReplyStore, read_record

EXPORT_SUFFIX = ".json.gz"


class Workspace:
    def __init__(self, study: Study, out: Path) -> None:
        out = whole_path(out)
        self.study, self.out = study, out
        self.work = out / "work" / study.name
        self.results = out / "results" / study.name
        self.telemetry = out / "telemetry" / study.name
        self.export = self.results / f"replies{EXPORT_SUFFIX}"
        self.findings = self.results / "findings.json"
        self.report_page = self.results / "report.html"
        self.manifest = self.results / "manifest.json"
        self.scores = self.results / "scores.csv"
        self.figures = self.results / "figures"
        self.exported_dataset = self.results / "dataset"
        self.front_page = out / "results" / "index.html"
        self.claims = out / "results" / "claims.csv"
        self.neurd_inputs = self.work / "neurd" / "inputs.json"
        self.neurd_control = self.work / "neurd" / "control"
        self.detections = self.work / "neurd" / "detections.json"
        self.ledger = self.work / "budget.json"
        self.edition = self.work / "edition.json"
        self.decisions = self.work / "decisions.sqlite"
        self.model_log = self.work / "model-reviews.sqlite"
        self.agent_log = self.work / "agent-answers.sqlite"
        self.proofreading = self.work / "proofread" / "outcome.json"
        self.scorer = self.results / "proofread" / "model.json"
        self.added = AddedSolvers(self.work / "added")
        self.people = People(self.work / "people.json")
        self.features = FeatureStore(self.work / "features")
        self.meshes = MeshStore(self.work / "meshes")
        self.pictures = PictureStore(self.work / "pictures")
        self.slices = SliceStore(self.work / "pictures" / "em")

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.work / "cache.sqlite")

    @cached_property
    def replies(self) -> ReplyStore:
        return ReplyStore(self.work / "replies.sqlite")

    def earlier(self, edition: str) -> Path:
        return self.work / "earlier" / f"{edition}.json"

    def earlier_export(self, edition: str) -> Path:
        return self.results / f"replies-of-edition-{edition}{EXPORT_SUFFIX}"

    def findings_of_all_studies(self) -> list[Path]:
        return sorted(self.results.parent.glob(f"*/{self.findings.name}"))

    def figure(self, name: str) -> Path:
        return self.figures / f"{name}.png"

    def heuristics(self, solver: str) -> Path:
        return self.results / "heuristics" / solver

    def stage_note(self, stage: str) -> Path:
        return self.work / "stages" / f"{stage}.json"

    def stage_notes(self) -> list[Path]:
        return sorted(self.work.glob("stages/[!.]*.json"))

    def neurd_segment(self, key: str) -> Path:
        return self.work / "neurd" / "inputs" / key

    def neurd_run(self, name: str) -> Path:
        return self.work / "neurd" / "runs" / name

    def items(self, dataset: str) -> Path:
        return self.work / "items" / f"{dataset}.json"

    def overview(self, dataset: str) -> Path:
        return self.work / "volumes" / dataset / "slices.png"

    def contacts(self, dataset: str) -> Path:
        return self.work / "volumes" / dataset / "contacts.parquet"

    def ranking(self, dataset: str, key: str) -> Path:
        return self.work / "proofread" / dataset / f"ranking-{key}.npz"

    def rankings(self) -> list[Path]:
        return list(self.work.glob("proofread/*/ranking*.npz"))

    def solver_sites(self, dataset: str, key: str) -> Path:
        return self.work / "proofread" / dataset / f"sites-{key}.json"

    def handed_over(self, dataset: str) -> Path:
        return self.results / "proofread" / dataset

    def neuron_volume(self, dataset: str) -> Path:
        return self.handed_over(dataset) / "neurons.zarr"

    def for_tools(self, dataset: str) -> Path:
        return self.handed_over(dataset) / "edits"

    def viewer_state(self, dataset: str) -> Path:
        return self.handed_over(dataset) / "neuroglancer.json"

    def solver_folder(self, name: str) -> Path:
        return self.work / "solvers" / name

    def scratch(self, *names: str) -> Path:
        """A folder for what a stage can make again."""
        return self.work.joinpath("scratch", *names)

    def inputs(self, name: str) -> Path:
        """A folder for files that are downloaded or generated."""
        return self.work / "inputs" / name

    def file_hash(self, path: Path) -> str:
        """Remembered until the file changes, since volumes are large."""
        state = path.stat()
        key = digest("sha256", str(path), state.st_size, state.st_mtime_ns, state.st_ctime_ns)
        return self.cache.remember(key, lambda: sha256(path))

    def can_show(self, scene: Scene) -> bool:
        """Whether what prep stored for the scene is all still there."""
        has_shapes = all(map(self.meshes.has, scene.meshes)) if scene.meshes else bool(self.pictures.find(scene))
        return has_shapes and all(map(self.slices.has, scene.slices))

    def picture_paths(self, scene: Scene) -> dict[str, Path]:
        """By their view, the shapes first."""
        shapes = {view: self.pictures.path(scene, view) for view in VIEWS}
        return shapes | {view: self.slices.path(key) for view, key in scene.slice_views.items()}

    def save_dataset(self, dataset: Dataset) -> None:
        write_json(self.items(dataset.name), dataset)

    def load_dataset(self, spec: DatasetSpec) -> Dataset | None:
        """None unless the dataset was prepared with the study's present settings."""
        dataset = read_record(self.items(spec.name), Dataset)
        return dataset if dataset and dataset.settings == self.study.settings_of(spec) else None

    def load_labelled(self, spec: DatasetSpec) -> Dataset | None:
        dataset = self.load_dataset(spec)
        return self.people.labelled(dataset) if dataset else None

    def stored_datasets(self) -> dict[str, Dataset]:
        """All that were prepared here, whatever the study says now."""
        found = (read_record(path, Dataset) for path in sorted(self.work.glob("items/[!.]*.json")))
        return {dataset.name: self.people.labelled(dataset) for dataset in found if dataset}

    @contextmanager
    def handing_over(self) -> Iterator[None]:
        """Whoever reads or writes a ranking and its results does so alone, and others wait."""
        self.proofreading.parent.mkdir(parents=True, exist_ok=True)
        with self.proofreading.with_name(".lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Keeps a second run out. The system lifts the lock when the process ends, however it ends."""
        self.work.mkdir(parents=True, exist_ok=True)
        with (self.work / "lock").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not wait:
                    raise BenchError(
                        f"another run is using {self.work}; wait for it, or choose another folder with OUT or --out"
                    ) from None
                say(f"Waiting for another run that is using {self.work}")
                fcntl.flock(file, fcntl.LOCK_EX)
            yield
