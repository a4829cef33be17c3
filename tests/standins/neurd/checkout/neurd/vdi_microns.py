import bz2
import csv
import pickle
from pathlib import Path
from types import SimpleNamespace


class Interface:
    synapse_filepath = None
    is_applied = False

    def set_parameters_for_directory_modules(self):
        self.is_applied = True

    def set_synapse_filepath(self, path):
        self.synapse_filepath = path

    def fetch_segment_id_mesh(self, segment_id, meshes_directory=None, mesh_filepath=None):
        with Path(mesh_filepath).open() as file:
            assert self.is_applied and file.readline().startswith("OFF")
            counts = next(line for line in file if line[0].isdigit())
        return SimpleNamespace(path=mesh_filepath, faces=range(int(counts.split()[1])))

    def synapses(self, segment_id):
        with Path(self.synapse_filepath).open() as file:
            return [row for row in csv.DictReader(file) if int(row["segment_id"]) == segment_id]

    def save_neuron_obj(self, neuron, directory=None, filename=None, suffix=""):
        Path(directory, f"{neuron.segment_id}{suffix}.pbz2").write_bytes(bz2.compress(pickle.dumps(neuron)))

    def load_neuron_obj(self, *, segment_id, mesh_decimated, directory, suffix):
        return pickle.loads(bz2.decompress(Path(directory, f"{segment_id}{suffix}.pbz2").read_bytes()))


volume_data_interface = Interface()
