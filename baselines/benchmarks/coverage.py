"""How often 90% intervals hold the truth, for simulated people drawn from `retention`'s prior."""

import warnings

import cogfit

PEOPLE, TRIALS = 100, 200


def main() -> None:
    """Fit the same people by each method, on default settings and summaries."""
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    model = cogfit.catalog.retention()
    data = model.simulate(trials=TRIALS, participants=PEOPLE, seed=0)
    truth = data.groupby("participant")[["true_a", "true_b"]].first().rename(columns=lambda name: name[5:]).stack()
    for method in (cogfit.Bolfi(), cogfit.Exact(), cogfit.SmcAbc()):
        fit = cogfit.fit(model, data, method, verbose=False)
        table = fit.summary().assign(truth=truth.to_numpy())
        table["covered"] = (table["5%"] <= table["truth"]) & (table["truth"] <= table["95%"])
        table["error"] = (table["mean"] - table["truth"]).abs()
        flagged = fit.predictions().groupby("participant")["missed"].any().sum()
        print(f"\n{method}: {fit.to_arviz().attrs['seconds']:.0f} s; {flagged} of {PEOPLE} flagged as misfits")
        print(table.groupby("parameter")[["covered", "sd", "error"]].mean().round(3), flush=True)


if __name__ == "__main__":
    main()
