"""Fills a list of tensors with seeded random weights. Needs bench/requirements.txt.

FOLDER holds `tensors`, and `gguf.json` (OUT is then a file) or `config.json` (a folder).
docs/profiling.md gives their form.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

import gguf
import numpy as np

from bench.synthetic import vocabulary
from bench.synthetic.layers import first_layers
from bench.synthetic.listing import Listing, read_listing
from bench.synthetic.weights import Weights

VALUE_TYPES = {"str": "STRING", "bool": "BOOL", "f32": "FLOAT32", "f64": "FLOAT64"}
VALUE_TYPES |= {f"u{bits}": f"UINT{bits}" for bits in (8, 16, 32, 64)}
VALUE_TYPES |= {f"i{bits}": f"INT{bits}" for bits in (8, 16, 32, 64)}


def write_tensors(file: BinaryIO, weights: Weights, alignment: int) -> None:
    for tensor in weights.listing.tensors:
        file.write(bytes(-file.tell() % alignment))
        file.writelines(piece.data for piece in weights.pieces(tensor))
    file.write(bytes(-file.tell() % alignment))


def write_gguf(weights: Weights, types: dict[str, str], path: Path) -> None:
    listing = weights.listing
    keys = {key: (types[key], value) for key, value in listing.config.items()}
    if listing.vocabulary > vocabulary.SMALLEST:
        keys |= vocabulary.tokenizer_keys(listing.vocabulary)
    writer = gguf.GGUFWriter(path, keys.pop("general.architecture")[1])
    for key, (name, value) in keys.items():
        kind = gguf.GGUFValueType[VALUE_TYPES[name]]
        if isinstance(value, list):
            writer.add_key_value(key, value, gguf.GGUFValueType.ARRAY, kind)
        else:
            writer.add_key_value(key, value, kind)
    for tensor in listing.tensors:
        stored, size = gguf.GGMLQuantizationType[tensor.kind], weights.byte_count(tensor)
        writer.add_tensor_info(tensor.name, tensor.shape, np.dtype(np.float32), size, stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    # The writer itself would want each tensor whole, in memory.
    with path.open("ab") as file:
        write_tensors(file, weights, writer.data_alignment)


def write_folder(weights: Weights, folder: Path) -> None:
    listing = weights.listing
    documents = {"config.json": listing.config}
    if listing.vocabulary > vocabulary.SMALLEST:
        documents |= vocabulary.tokenizer_files(listing.vocabulary)
    folder.mkdir()
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document), encoding="utf-8")

    entries, end = {}, 0
    for tensor in listing.tensors:
        span = [end, end := end + weights.byte_count(tensor)]
        entries[tensor.name] = {"dtype": tensor.kind, "shape": tensor.shape, "data_offsets": span}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        write_tensors(file, weights, 1)


def write_model(listing: Listing, out: Path, seed: int = 0) -> None:
    """`out` appears only once it is whole."""
    if out.exists():
        raise ValueError(f"{out} already exists")
    weights = Weights(listing, seed)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{out.name}.partial", dir=out.parent) as scratch:
        partial = Path(scratch, out.name)
        if listing.gguf_types:
            write_gguf(weights, listing.gguf_types, partial)
        else:
            write_folder(weights, partial)
        partial.rename(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--layers", type=int, metavar="N", help="keep only the first N")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.seed < 0:
        parser.error("--seed: expected 0 or more")
    try:
        listing = read_listing(arguments.folder)
        if arguments.layers is not None:
            listing = first_layers(listing, arguments.layers)
        write_model(listing, arguments.out, arguments.seed)
    except KeyError as error:
        sys.exit(f"error: {arguments.folder}: {error} is missing or unknown")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
