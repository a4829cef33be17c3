import copy
import time
from importlib.metadata import version

from neurd import script, synapse_utils
from neurd.vdi_microns import volume_data_interface as vdi

NEED_AN_AXON = ("axon_on_dendrite", "high_degree", "low_degree", "width_jump_up_axon")


def cell_type_ax_dendr_stage(neuron, mesh_decimated):
    if not vdi.synapses(neuron.segment_id):
        raise KeyError("limb_idx")
    typed = copy.deepcopy(neuron)
    typed.cell_type = "excitatory"
    return typed


def auto_proof_stage(neuron, mesh_decimated, calculate_after_proof_stats=True):
    assert mesh_decimated == neuron.mesh and vdi.synapse_filepath
    steps, hoard = script(neuron.segment_id), []
    while steps == "hang":
        time.sleep(1)
    while steps == "greed":
        hoard.append(b"x" * 50_000_000)
    if neuron.cell_type and version("networkx").startswith("2.6"):  # high_degree_branching draws a graph.
        raise TypeError("'_AxesStack' object is not callable")
    synapse_utils.calculate_neuron_soma_distance(neuron)
    found = steps[neuron.split_index]
    info = {key: limbs if neuron.cell_type or not key.startswith(NEED_AN_AXON) else {} for key, limbs in found.items()}
    downstream = {
        "high_degree_branching_split_locations": {"L0": [[[0, 0, 0], [1, 1, 1]]]},
        "high_degree_branching_time": 1,
    }
    proofread = copy.deepcopy(neuron)
    proofread.pipeline_products.set_stage_attrs("auto_proof", {"filtering_info": {**info, **downstream}})
    return proofread


def after_auto_proof_stats(neuron, store_in_obj):
    neuron.pipeline_products.set_stage_attrs("auto_proof", {"split_locations_before_filter": {}})
