import copy
import time
from importlib.metadata import version

from neurd import script, synapse_utils
from neurd.vdi_microns import volume_data_interface as vdi

ENDING = "_split_locations_before_filter"
NEED_AN_AXON = ("axon_on_dendrite_merges", "high_degree_branching", "low_degree_branching", "width_jump_up_axon")
# With no axon, the real one made three suggestions, two of them by the first filter here. The rest is made up.
WITHOUT_AN_AXON = {"high_degree_branching_dendrite": slice(2), "double_back_dendrite": slice(2, 3)}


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
    info = found if neuron.cell_type else as_dendrites(found)
    downstream = {
        "high_degree_branching_split_locations": {"L0": [[[0, 0, 0], [1, 1, 1]]]},
        "high_degree_branching_time": 1,
    }
    proofread = copy.deepcopy(neuron)
    proofread.pipeline_products.set_stage_attrs("auto_proof", {"filtering_info": {**info, **downstream}})
    return proofread


def as_dendrites(found):
    """With no axon labelled, its filters find nothing, and those for dendrites see its branches."""
    info = {key: {} if key[: -len(ENDING)] in NEED_AN_AXON else limbs for key, limbs in found.items()}
    for limb, branches in found.get("high_degree_branching" + ENDING, {}).items():
        info.update({name + ENDING: {limb: branches[part]} for name, part in WITHOUT_AN_AXON.items()})
    return info


def after_auto_proof_stats(neuron, store_in_obj):
    neuron.pipeline_products.set_stage_attrs("auto_proof", {"split_locations_before_filter": {}})
