"""The CPU time of `compare` with a fitting method, from a cold start. It also runs against an earlier release.

python -m baselines.benchmarks.comparing exact --participants 100
"""

import argparse
import time
import warnings

import cogfit

CASES = {
    "exact": ("retention", "Exact"),
    "bolfi": ("retention", "Bolfi"),
    "smc-abc": ("retention", "SmcAbc"),
    "pretrained": ("gaze_pointing", "Pretrained"),
}
TRIALS = 20


def main() -> None:
    """Print the time, and the accuracy that it bought."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--participants", type=int, default=100)
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    model, method = CASES[given.case]
    contestants = {"random": (cogfit.Random(), getattr(cogfit, method)())}
    result = cogfit.compare(
        getattr(cogfit.catalog, model)(),
        contestants,
        trials=TRIALS,
        participants=given.participants,
        verbose=False,
        checkpoint=False,
    )
    summary = result.summary()["random"]
    shown = [metric for metric in ("relative_error", "information_lower", "information_upper") if metric in summary]
    figures = "; ".join(f"{metric} {summary[metric, '']:.4f}" for metric in shown)
    print(f"{given.case}, {given.participants} people: {time.process_time():.1f} CPU s; {figures}")


if __name__ == "__main__":
    main()
