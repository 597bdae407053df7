"""Deduplicates JSON Lines with Daft's MinHash and SciPy's connected components.

Usage: with_daft.py OUTPUT_DIRECTORY FILE...
"""

import os
import sys

os.environ |= {"DO_NOT_TRACK": "1", "DAFT_PROGRESS_BAR": "0"}

import daft
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# The best division of 128 permutations for a threshold of 0.8.
BAND_COUNT, ROWS_PER_BAND = 9, 13


def find_kept_rows(signatures: NDArray[np.uint32]) -> NDArray[np.intp]:
    """Return the first row of each group of records that are connected by equal bands."""
    bands = signatures.reshape(-1, BAND_COUNT, ROWS_PER_BAND)
    band_keys = bands @ np.random.default_rng(0).integers(1, 2**63, ROWS_PER_BAND, dtype=np.uint64)
    row_count = len(band_keys)
    buckets = (np.unique(keys, return_index=True, return_inverse=True) for keys in band_keys.T)
    # For each band, an edge connects each row to the first row of its bucket.
    targets = np.concatenate([first_rows[indices] for _, first_rows, indices in buckets])
    sources = np.tile(np.arange(row_count), BAND_COUNT)
    graph = coo_array((np.ones(len(sources)), (sources, targets)), (row_count, row_count))
    _, component_labels = connected_components(graph)
    _, kept_rows = np.unique(component_labels, return_index=True)
    return kept_rows


def main() -> None:
    output_directory, *paths = sys.argv[1:]
    text = daft.col("text").normalize(remove_punct=True, lowercase=True, white_space=True)
    signature = text.minhash(
        num_hashes=BAND_COUNT * ROWS_PER_BAND, ngram_size=5, hash_function="xxhash"
    )
    table = daft.read_json(paths).select("id", signature.alias("signature")).to_arrow()
    kept_rows = find_kept_rows(table["signature"].combine_chunks().flatten().to_numpy())
    kept_ids = daft.from_arrow(table.select(["id"]).take(kept_rows))
    kept_records = daft.read_json(paths).join(kept_ids, on="id", how="semi")
    kept_records.write_parquet(output_directory, "zstd")


if __name__ == "__main__":
    main()
