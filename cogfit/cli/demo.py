"""`cogfit demo`."""

from pathlib import Path

import cogfit
from cogfit.cli.results import fitting, write_results
from cogfit.progress import say


def demo(*, out: Path = Path("cogfit-demo"), seed: int = 0) -> None:
    """Fit a rational model of menu search to the completion times of 18 people.

    Args:
        out: The folder for posterior.nc, summary.csv, diagnostics.csv and report.html.
        seed: The random seed.
    """
    with fitting(out):
        say("Fitting menu-search to the mean and SD of 18 people's search times.")
        # Times alone cannot tell a few long fixations from more short ones, so eye-tracking studies give the prior.
        model = cogfit.catalog.menu_search().with_priors(f_dur=cogfit.catalog.menu.MEAN_FIXATION)
        result = cogfit.fit(model, cogfit.catalog.menu_times(model), cogfit.Bolfi(), seed=seed, checkpoint=out)
        write_results(result, out)
