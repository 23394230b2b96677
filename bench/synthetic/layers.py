"""Cuts a listing down to its first layers, so that the config still describes the tensors."""

import copy
import re
from dataclasses import replace

from bench.synthetic.listing import Listing, Tensor

# The language model's layers, and not a vision tower's or those of an MTP head named `mtp`.
LAYER = re.compile(r"(blk\.|(?:language_model\.|model\.|backbone\.)*layers\.)(\d+)(\..*)")
# Gemma 4's tables of inputs for all layers, and the axis along which the layers lie.
ACROSS_LAYERS = {
    "per_layer_token_embd.": 1,
    "embed_tokens_per_layer.": 1,
    "per_layer_model_proj": 0,
}
# Lists that have nothing to do with the layers, whatever their length.
NOT_BY_LAYER = re.compile("section|token_id|architectures|_factor|_limit|layer_ids")


def choose_layers(listing: Listing, count: int) -> list[int]:
    kept = list(range(count))
    if listing.architecture.startswith("gemma4"):
        # Its last layer is always a global one, whose tensors have other shapes.
        config = listing.text_config
        windowed = config.get("gemma4.attention.sliding_window_pattern") or [
            kind == "sliding_attention" for kind in config["layer_types"]
        ]
        kept[-1] = windowed.index(False, count - 1)
    return kept


def renumbered(tensor: Tensor, places: dict[int, int], count: int, total: int) -> Tensor | None:
    if found := LAYER.fullmatch(tensor.name):
        place = places.get(int(found[2]))
        return None if place is None else replace(tensor, name=f"{found[1]}{place}{found[3]}")
    shape = list(tensor.shape)
    for stem, axis in ACROSS_LAYERS.items():
        if stem in tensor.name:
            shape[axis] = shape[axis] * count // total
    return replace(tensor, shape=tuple(shape))


def first_layers(whole: Listing, count: int) -> Listing:
    """An MTP head's layers, which are numbered after the model's, stay."""
    listing = copy.deepcopy(whole)
    config = listing.text_config
    if listing.gguf_types:
        prefix = listing.architecture
        count_key, shared_key = f"{prefix}.block_count", f"{prefix}.attention.shared_kv_layers"
        total = config[count_key] - config.get(f"{prefix}.nextn_predict_layers", 0)
    else:
        count_key, shared_key = "num_hidden_layers", "num_kv_shared_layers"
        total = config[count_key]
    if not 1 <= count <= total:
        raise ValueError(f"--layers: expected 1 to {total}, found {count}")

    kept = choose_layers(listing, count)
    numbered = {int(found[2]) for t in listing.tensors if (found := LAYER.fullmatch(t.name))}
    head = sorted(layer for layer in numbered if layer >= total)
    places = {layer: place for place, layer in enumerate(kept + head)}

    for key, value in config.items():
        if isinstance(value, list) and len(value) == config[count_key]:
            if not NOT_BY_LAYER.search(key):
                config[key] = [value[layer] for layer in places if layer < len(value)]
        elif key == "per_layer_config" and value:
            config[key] = {str(places[int(i)]): value[i] for i in value if int(i) in places}
    if config.get(shared_key):
        config[shared_key] = sum(layer >= total - config[shared_key] for layer in kept)
    config[count_key] -= total - count
    listing.tensors = [
        moved for t in listing.tensors if (moved := renumbered(t, places, count, total))
    ]
    return listing
