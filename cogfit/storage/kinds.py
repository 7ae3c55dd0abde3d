"""What the tables and reports that cogfit writes are called, and which of them make up a folder of results.

These names are stored with the files, so a change would make earlier files count as someone else's.
"""

SIMULATED_TRIALS = "table of simulated trials"
ITEM_BANK = "item bank"
FIT_TABLE, FIT_REPORT = "table of estimates", "fit report"
METHODS_TEXT, PREDICTIONS, PLOT = "methods paragraph", "table of predictions", "plot"
CHECK_TABLE, CHECK_REPORT = "table of findings", "check report"
COMPARISON_TABLE, COMPARISON_REPORT = "table that compares methods", "comparison report"
ASSIST_TABLE, ASSIST_REPORT = "table that compares assistants", "assistance report"

FIT_FILES = {
    "posterior.nc": "fit",
    "summary.csv": FIT_TABLE,
    "diagnostics.csv": FIT_TABLE,
    "population.csv": FIT_TABLE,
    "contrasts.csv": FIT_TABLE,
    "correlations.csv": FIT_TABLE,
    "cell_means.csv": FIT_TABLE,
    "probabilities.csv": FIT_TABLE,
    "latents.csv": FIT_TABLE,
    "methods.txt": METHODS_TEXT,
    "report.html": FIT_REPORT,
}
TRAINED_FILES = {"estimator.cogfit": "estimator", "likelihood.cogfit": "likelihood"}
COMPARISON_FILES = {
    "results.csv": COMPARISON_TABLE,
    "estimates.csv": COMPARISON_TABLE,
    "report.html": COMPARISON_REPORT,
}
ASSIST_FILES = {"results.csv": ASSIST_TABLE, "curves.csv": ASSIST_TABLE, "report.html": ASSIST_REPORT}
