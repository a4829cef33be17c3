from neurd.vdi_microns import volume_data_interface as vdi


def calculate_neuron_soma_distance(neuron):
    if not vdi.synapses(neuron.segment_id):
        raise KeyError("limb_idx")
