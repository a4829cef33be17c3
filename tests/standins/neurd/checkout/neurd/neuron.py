import copy

from neurd import script


class Neuron:
    cell_type = None

    def __init__(self, *, mesh, segment_id, pipeline_products, suppress_preprocessing_print, suppress_output):
        if not pipeline_products["soma_identification"].soma_meshes:
            raise Exception("Processing of No Somas is not yet implemented yet")
        assert isinstance(segment_id, int) and pipeline_products["soma_identification"].soma_meshes == [mesh]
        if script(segment_id) == "crash":
            raise Exception("A limb has no skeleton")
        self.mesh, self.segment_id, self.pipeline_products = mesh, segment_id, pipeline_products

    def calculate_decomposition_products(self, store_in_obj):
        self.is_decomposed = store_in_obj

    def calculate_multi_soma_split_suggestions(self, plot=True, store_in_obj=True):
        assert self.is_decomposed and not plot
        self.somas = len(script(self.segment_id)) if isinstance(script(self.segment_id), list) else 1

    def multi_soma_split_execution(self, verbose):
        pieces = [copy.deepcopy(self) for _ in range(self.somas)]
        for number, piece in enumerate(pieces):
            piece.split_index = number
        return pieces
