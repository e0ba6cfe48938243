"""The methods on SDUMLA-HMT and on the simulator, with their defaults.

python benchmarks/accuracy.py PATH/TO/SDUMLA-HMT

Odd subjects are for tuning and training, even ones for reporting. On the simulator, models are
trained on other fingers than those tested. Networks that need training are left to
`fvtool benchmark --experiment networks`.
"""

import sys
import tempfile
from pathlib import Path

from timing import print_table

from fvtoolkit import Workspace, pipeline
from fvtoolkit.data.labels import label_images
from fvtoolkit.deep.embedding import EmbeddingMethod
from fvtoolkit.evaluation.results import Result
from fvtoolkit.pipeline.simulation import simulate_database
from fvtoolkit.registry import create_method, method_class, method_names

SIMULATED_FINGERS = 200


def evaluate(
    training: Workspace, test: Workspace, names: list[str], **options: str
) -> dict[tuple[str, str], Result]:
    methods = [create_method(name) for name in names]
    methods = [pipeline.train(training, m, protocol="all") if m.trained else m for m in methods]
    pipeline.extract_templates(test, methods)
    return {(r.method, r.view): r for r in pipeline.match(test, names, **options).results}


def percent(*rates: float) -> str:
    return " to ".join(f"{100 * rate:.2f}" for rate in rates)


def main(raw: Path, scratch: Path) -> None:
    def workspace(name: str, folder: Path, captures: list) -> Workspace:
        return pipeline.preprocess_folder(folder, scratch / name, captures)[0]

    captures = label_images(raw, layout="sdumla-hmt").captures
    even, odd = (
        workspace(f"half{n}", raw, [c for c in captures if int(c.subject) % 2 == n]) for n in (0, 1)
    )
    simulated = []
    for seed in 101, 102:
        folder = scratch / f"raw{seed}"
        simulated.append(
            workspace(str(seed), folder, simulate_database(folder, SIMULATED_FINGERS, seed=seed))
        )

    names = [n for n in method_names() if not issubclass(method_class(n), EmbeddingMethod)]
    untrained = [name for name in names if not create_method(name).trained]
    tuned = evaluate(odd, odd, untrained, protocol="fvc")
    real = evaluate(odd, even, names, protocol="fvc")
    synthetic = evaluate(*simulated, names, fusion="sum")
    rows = [
        [
            f"`{name}`",
            percent(tuned[name, ""].eer) if name in untrained else "",
            percent(result.eer),
            percent(*result.eer_interval),
            percent(result.at_fmr[0.001].fnmr),
            percent(min(synthetic[name, view].eer for view in ("-45", "0", "45"))),
            percent(synthetic[name, "fused"].eer),
        ]
        for (name, _), result in real.items()
    ]
    header = ["Method", "Odd EER", "Even EER", "95% CI", "FNMR at FMR 0.1%"]
    print_table([*header, "Synthetic EER, best view", "Three views"], rows)
    print("Failure to acquire, even:", percent(real["curvcode", ""].failure_to_acquire), "\n")

    shares = [0, 5, 10, 20, 40]
    curves = [
        [half, *(percent(r["curvcode", ""].error_versus_reject[s]) for s in shares)]
        for half, r in (("Odd", tuned), ("Even", real))
    ]
    print_table(["Pairs set aside", *(f"{share}%" for share in shares)], curves)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
