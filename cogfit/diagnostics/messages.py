"""The sentence of each warning, by its code. The manual's page on warnings lists the same codes.

Saved fits and users' scripts hold the codes, so a code is never renamed. A sentence may be reworded freely.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cogfit.errors import counted, listed

MOST_NAMED = 6
"""How many summary statistics one sentence names."""

Values = Mapping[str, Any]


def sentence_for(code: str, values: Values) -> str:
    """Return the sentence of a code, given the names and numbers that it mentions."""
    message = MESSAGES[code]
    if callable(message):
        return message(values)
    words = {name: listed(value) if isinstance(value, list) else value for name, value in values.items()}
    return message.format_map(words)


def whom(participants: Sequence[object], people: int, most: int = 6) -> str:
    """Return some of a study's people in words, such as `12 of 28 participants`. Up to `most` are named."""
    if len(participants) <= most and not 2 < people == len(participants):
        return f"participant{'s' if len(participants) > 1 else ''} {listed(participants)}"
    return f"{'all' if len(participants) == people else f'{len(participants):,} of'} {people:,} participants"


def shared_misfit(study: Values | None, own: list[list[Values]], participants: Sequence[object], people: int) -> str:
    """Return one sentence for any misses that a study shares, and for each of these participants' `own` misses."""
    counts = Counter(name for worst in own for name in dict.fromkeys(map(_missed_measure, worst)))
    commonest = listed((name for name, _ in counts.most_common()), 3)
    if study:
        return f"{_misfit(study)} Alone, it also misses {whom(participants, people)}, in: {commonest}."
    return (
        f"The fitted model misses the data of {whom(participants, people)}, in: {commonest}. Their estimates describe "
        "a model that does not fully fit. By chance, a true model misses up to one person in a hundred."
    )


def _missed_measure(summary: Values) -> str:
    return f"the shape of {summary['shape_of']}" if summary["shape_of"] else summary["measure"]


def _shared_miss(summary: Values) -> str:
    name = f"{summary['measure']} at {summary['condition']}" if summary["condition"] else summary["measure"]
    numbers = f"observed {_rounded(summary['observed'])}, predicted {_rounded(summary['predicted'])} {summary['unit']}"
    direction = "low" if summary["z"] > 0 else "high"
    return f"{name} is predicted too {direction} for {summary['people']:,} of {summary['of']:,} ({numbers.strip()})"


def _misfit(values: Values) -> str:
    if values.get("shared"):
        misses = _with_the_rest([_shared_miss(summary) for summary in values["worst"][:3]], values["count"])
        return (
            f"The fitted model misses the data in the same way across participants: {misses}. Everyone's estimates may "
            "be biased, so look at fit.plot() before you interpret them."
        )
    # With no numbers, participants who miss the same summaries share one sentence.
    with_numbers = values["participant"] is None
    parts = [_missed_summary(summary, with_numbers) for summary in values["worst"]]
    return (
        f"The fitted model misses the data: {_with_the_rest(parts, values['count'])}. "
        "The estimates describe a model that does not fully fit."
    )


def _missed_summary(summary: Values, with_numbers: bool) -> str:
    if summary["shape_of"]:
        return f"the shape of {summary['shape_of']}"
    name = summary["measure"]
    if summary["condition"]:
        name += f" at {summary['condition']}"
    if not with_numbers:
        return f"{name} (predicted too {'low' if summary['z'] > 0 else 'high'})"
    numbers = f"observed {_rounded(summary['observed'])}, predicted {_rounded(summary['predicted'])} {summary['unit']}"
    return f"{name} ({numbers.strip()})"


def _summaries_downweighted(values: Values) -> str:
    names = _with_the_rest(values["summaries"][:MOST_NAMED], len(values["summaries"]))
    return f"No parameter set matches all of the data, so the fit gave little weight to: {names}."


def _column_gaps(values: Values) -> str:
    gaps = counted(values["count"], "gap")
    return f"{values['source']} has {gaps} in its one column, taken as empty rows and not as lost trials."


def _partial_trials(values: Values) -> str:
    return (
        f"{counted(values['count'], 'trial')} had some outcomes but not all, and could not update the state. If the "
        "person learned from them, fill in the missing values with --map and leave the rows out with --where."
    )


def _high_pareto_k(values: Values) -> str:
    singular = {"trials": "trial", "blocks": "block", "people": "person"}[values["unit"]]
    return (
        f"{values['model']}: the estimate is unreliable for {counted(values['count'], singular, values['unit'])} of "
        f"{values['total']:,} (a high Pareto k), and tends to flatter the model there."
    )


def _with_the_rest(named: list[str], count: int) -> str:
    text = "; ".join(named)
    return f"{text}; and {count - len(named)} more" if count > len(named) else text


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


SHARED = {
    "prior_bound": (
        "Some posteriors pile up at a bound of their prior, and the best value may lie beyond it: {subjects}.",
        "{parameter} at {bound:g}",
    ),
    "prior_tail": (
        "Some posteriors lie in the far tail of their prior, so check the prior and the units: {subjects}.",
        "{parameter} ({end} tail)",
    ),
    "prior_unchanged": (
        "Some posteriors have hardly moved from their prior, so this fit says little about them: {subjects}.",
        "{parameter}",
    ),
    "trade_off": (
        "Some parameters trade off, so that the data can hardly tell them apart. Interpret them together: {subjects}.",
        "{parameter} and {other}",
    ),
}
"""For codes that participants have about different parameters: one sentence for them all, and each subject's words."""

MESSAGES: dict[str, str | Callable[[Values], str]] = {
    # The model and the priors.
    "misfit": _misfit,
    "prior_bound": (
        "The posterior of {parameter} piles up at its prior's {end} bound, {bound:g}. The best value may lie beyond it."
    ),
    "prior_tail": (
        "The posterior of {parameter} lies in the far {end} tail of its prior. Check the prior and the units."
    ),
    "prior_unchanged": (
        "The posterior of {parameter} has hardly moved from its prior, so this fit says little about it."
    ),
    "member_unestimated": (
        "Hardly any draws chose the model {member}, so its parameters are blank in the summary, and their draws are "
        "only its prior's. To estimate them, fit that model alone."
    ),
    "trade_off": (
        "The data can hardly tell {parameter} from {other} (one can make up for the other), so interpret them together."
    ),
    "no_trials": "There are no trials yet, so this is the prior.",
    "simulations_failed": (
        "{failed:,} of {total:,} {noun} ({share:.1%}) failed and were left out. For example, {example}."
    ),
    "failures_not_random": (
        "The failures depend on the parameters: they have {parameter} from {low:.3g} to {high:.3g}. The fit knows "
        "little about those values, and may be wrong near them."
    ),
    "default_summaries": "{reason} The default summaries were used instead.",
    # Reading the data.
    "selected_on_outcome": (
        "Rows were left out by their {outcomes}, but the model does not know of that cut, so the estimates may be "
        "biased. Prefer a model that can produce such trials."
    ),
    "column_gaps": _column_gaps,
    "partial_trials": _partial_trials,
    "trial_order_unknown": "An aggregate table does not give the order of trials, so it is run {order}.",
    "unmatched_map": "{option} matches no cell of {column}. Check how the file writes that value.",
    "unused_option": "{option} does nothing, since {reason}.",
    "pooled_as_one": (
        "Pooling was asked for, but nothing tells people apart, so the data count as one person's. If they are not, "
        "the intervals are too narrow: say who is who with --column participant=COLUMN."
    ),
    "few_pooled": (
        "Only {people} people are pooled. That says little about how people differ, so the intervals may be too narrow."
    ),
    # Samplers.
    "not_converged": (
        "The chains disagree (R-hat {r_hat:.3f}), so the sampler has not converged. Try more draws, or {advice}."
    ),
    "participant_not_converged": "The chains disagree about this person.",
    "low_ess": (
        "The effective sample size is only {ess:.0f}, so the ends of the credible intervals are imprecise. Ask for "
        "more draws."
    ),
    "divergences": (
        "{count} of the sampler's steps diverged, so it may have missed part of the posterior. Try {advice}."
    ),
    "missed_mode": (
        "The chains agree, but all of them missed a part of the posterior. Use Exact() with no sampler named. In a "
        "group fit, give a parameter whose sign or label is arbitrary a prior that picks one."
    ),
    "population_modes": (
        "The population has {count} separate modes, of which the likeliest has {largest:.0%} of the posterior. The "
        "draws cover them all, so a mean may lie between them. If a parameter's sign or label is arbitrary, give it a "
        "prior that picks one."
    ),
    "many_modes": (
        "The posterior has at least {count} modes, and the search for more did not finish, so some may be missing. "
        "Narrow the priors, or fix a parameter whose sign or label the data cannot tell."
    ),
    "particles_stuck": (
        "The particles hardly moved, so they may not cover the posterior. Raise particles=, and compare two seeds."
    ),
    # Likelihood-free methods.
    "no_close_simulation": (
        "No simulation came close to the data, so the posterior is only the best that was found. The model may not "
        "fit, or the budget is too small."
    ),
    "few_accepted": (
        "The posterior rests on only {ess:.0f} effective simulations, so it is rough. Raise the budget, or use Bolfi."
    ),
    "small_budget": "A budget of {budget} is small for this model, so the posterior is rough. Allow at least {needed}.",
    "summaries_downweighted": _summaries_downweighted,
    "sparse_simulations": (
        "Too few simulations lie near the posterior for the surrogate to be accurate there, so it may be wrong or too "
        "wide. Raise the budget, or narrow the priors."
    ),
    "widened": (
        "On held-out simulations, 90% intervals of {parameter} held the truth only {coverage:.0%} of the time, so the "
        "posterior was widened, by up to {factor:.1f} times. A larger budget would give a narrower one."
    ),
    "surrogate_error": (
        "The surrogate misses the log likelihood by about {error:.1f} near its peak, so the intervals are unreliable. "
        "The likelihood may have steps. Use Exact, or raise the budget."
    ),
    "arbitrary_width": (
        "The discrepancy surrogate finds the best fit, but the width of its posterior is arbitrary. For intervals to "
        "report, use Bolfi's default surrogate."
    ),
    # Trained networks and policies.
    "estimator_coverage": (
        "The 90% intervals of {parameter} held the truth for only {coverage:.0%} of simulated people. Train the "
        "estimator for longer, or on a larger budget."
    ),
    "likelihood_mismatch": (
        "The learned likelihood does not match its simulator: its 90% intervals held {quantity} for only "
        "{coverage:.0%} of simulated people. Train it for longer or on a larger budget, or fit the simulator with "
        "Amortised."
    ),
    "beyond_training": (
        "The posterior of {parameter} reaches beyond the range that this model's {trained} was trained on, so it may "
        "be wrong. Train a {trained} over a wider prior."
    ),
    "trained_unbounded": (
        "This network was trained without the bounds of the prior of {parameter}, so its draws beyond them are moved "
        "onto them. Train it again."
    ),
    "guessing": (
        "These {answers} answers look random: they are {bayes_factor:.2g} times as likely from someone who only "
        "guesses as from the model's people. The estimates mean little. Check that the task was understood and the "
        "answers are coded as the model expects."
    ),
    "other_policy": (
        "Some of these trials were not chosen by {policy}, or not in this order. Its estimator has seen few others, so "
        "its intervals may be wrong. Prefer Exact or Bolfi."
    ),
    "sessions_failed": (
        "{share:.2%} of the sessions simulated in training had a trial that failed, and were left out. The policy "
        "knows little about such people and designs."
    ),
    "designs_no_better": (
        "The policy did not beat random designs: its {measure} is {score:.3g}, against {random:.3g} (a difference of "
        "{gap:.2g} ± {se:.1g}). Train for longer, or use Random() if the design matters little."
    ),
    "actions_no_better": (
        "The trained policy does no better than acting at random. Check the rewards, or train for longer."
    ),
    "policy_falls_short": (
        "At {point}, the user policy's mean return is {general:.4g}, and one trained there alone earns {alone:.4g}. So "
        "the simulated person is less than rational there. Train for more steps, or with wider layers."
    ),
    "step_limit": (
        "{limit} cut off {cut:,} of {episodes:,} simulated episodes{where}. Their outcomes are those of an unfinished "
        "task. Raise the limit, or set deadline=True if real people have it too."
    ),
    "option_ignored": (
        "Changing {names} changed nothing in {episodes} episodes of random actions. Does the environment's reset "
        "read that from options, with that spelling?"
    ),
    "suspect_unit": (
        "{outcome} is {value}, but simulated people's is near {mean:.3g} ± {sd:.2g} {unit}. Check its unit, since the "
        "next designs depend on it."
    ),
    # Checks and comparisons.
    "self_simulated": (
        "The network simulated these people, since its original cannot vary, so this does not test their match."
    ),
    "few_simulated": "With under {needed} people, a posterior that is 30% too narrow may well pass.",
    "high_pareto_k": _high_pareto_k,
    "unsound_fit": "{model}: its fit has a warning about its method ({codes}), so its score may be wrong.",
    "contestant_failed": "{contestant} failed: {reason}",
    "contestant_coverage": (
        "{contestant}: its 90% intervals held the true {parameter} for only {coverage:.0%} of people."
    ),
    "episodes_cut": "{contestant}: {share:.0%} of episodes were cut off, so their mean length is too short.",
    "no_gap": "{low} and {high} are within three standard errors of each other, so no share of that gap is given.",
    "one_seed": "With one training seed, the standard errors leave out the luck of training.",
    # Item banks.
    "extreme_items": "Everyone answered these items alike, so their estimates say only that they are extreme: {items}.",
    "few_answers": "Fewer than {needed} people answered these items, so their estimates are rough: {items}.",
    "flat_items": "Able people do hardly better, or worse, on these items; check their scoring keys: {items}.",
    "items_not_converged": "The calibration did not converge, so the items may be wrong.",
    "unread_columns": "These columns of {source} were not read: {columns}. A bank has: {known}.",
    # A sentence from outside cogfit.
    "other": "{text}",
}
