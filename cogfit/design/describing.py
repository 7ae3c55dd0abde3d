"""How a policy chooses trials, in sentences for a paper."""

from cogfit.design.base import BasePolicy
from cogfit.errors import listed
from cogfit.model.members import MODEL, members_of
from cogfit.simulation.lapses import ONE_IN

CHOSEN = {
    "Greedy": (
        "by adaptive design optimisation: each maximised the expected information gain about {aim} on that trial, "
        "under a sequential Monte Carlo posterior"
    ),
    "Analyst": (
        "by a neural policy that had been trained by reinforcement learning to measure {aim} (amortised Bayesian "
        "experimental design, after Keurulainen et al., 2023)"
    ),
    "Dad": (
        "by a neural policy that had been trained on a bound on the expected information gain about {aim} (deep "
        "adaptive design, after Foster et al., 2021)"
    ),
    "Fixed": "in advance, the same for everyone, by a search for the table that best measures {aim}",
    "Random": "at random for each participant",
    "RandomAnalyst": "at random for each participant",
}


def described(policy: BasePolicy) -> str:
    """See `Policy.methods`."""
    model, training = policy.model, policy.training
    interest = training.settings.get("interest") or list(model.priors)
    aim = listed("which model holds" if name == MODEL and members_of(model.priors) else name for name in interest)
    how = CHOSEN.get(training.method, f"by the method {training.method}").replace("{aim}", aim)
    if training.method == "Fixed" and not training.sessions:
        how = "in advance, the same for everyone"
    sentences = [f"A session had up to {policy.trials} trials, whose designs were chosen {how}."]
    if policy.blocks is not None:
        sentences.append(f"The trials were in {len(set(policy.blocks.tolist()))} blocks.")
    if model.cost and (policy.adaptive or training.sessions):
        sentences.append("Information was weighed against each trial's cost.")
    if training.sessions:
        sentences.append(f"Training used {training.sessions:,} participants simulated from the prior.")
    rate = training.settings.get("lapses", 0.0) if policy.network else policy.own_filter and policy.own_filter.lapses
    if rate:
        sentences.append(
            f"We allowed for lapses: one participant in {ONE_IN} answering {rate:.0%} of trials at random."
        )
    return " ".join(sentences)
