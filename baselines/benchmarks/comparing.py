"""The CPU time of `compare` with a fitting method or on CES, from a cold start. It also runs on an earlier release.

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
    "ces": ("ces", None),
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
    contestants = {"random": (cogfit.Random(), getattr(cogfit, method)()) if method else cogfit.Random()}
    result = cogfit.compare(
        getattr(cogfit.catalog, model)(),
        contestants,
        trials=TRIALS if method else TRIALS // 2,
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
