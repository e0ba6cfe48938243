"""Score files in the CSV form of bob.bio.base."""

import csv
from pathlib import Path

import numpy as np

from fvtoolkit.evaluation.protocols import Pairing
from fvtoolkit.files import replacing
from fvtoolkit.tables import as_text

COLUMNS = (
    "probe_template_id",
    "probe_subject_id",
    "bio_ref_template_id",
    "bio_ref_subject_id",
    "score",
)


def write_scores(path: Path, pairing: Pairing, scores: np.ndarray) -> None:
    """A row per pair. The subject id names the finger; a failed pair has the score `nan`."""
    names = [(as_text(sample.name), as_text(sample.identity)) for sample in pairing.samples]
    with replacing(path, text=True) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for block in pairing.blocks():
            rows, columns = np.nonzero(block.wanted)
            pairs = zip(
                block.probes[rows].tolist(),
                pairing.references[columns].tolist(),
                scores[block.span].tolist(),
                strict=True,
            )
            # Nine digits tell any two single-precision scores apart.
            writer.writerows((*names[p], *names[r], f"{score:.9g}") for p, r, score in pairs)
