"""The usual ways to chain fits, each made from the settings of a schedule."""

from selftrain.checks import check_choice, check_count
from selftrain.research.settings.fits import Fit, Rows
from selftrain.research.settings.graph import MAX_FITS
from selftrain.research.settings.schedule import Schedule

CHAINS = ("fresh", "same-rows", "same-rows-redrawn", "accumulating", "keep-real")


def make_chain(schedule: Schedule, chain: str) -> list[Fit]:
    """A fit for each round of `schedule`, each labelled by the one before.

    Parameters
    ----------
    schedule
        Gives each round's new rows, ridge, label noise and `real_weight`.
    chain
        What a later round fits. "fresh": its new rows alone, as the schedule itself does.
        "accumulating": those and all earlier batches. "keep-real": those and round 0's batch.
        "same-rows": round 0's rows, where `real_weight` mixes in round 0's own labels.
        "same-rows-redrawn": the same, but the real labels have new noise in each round.

    Returns
    -------
    list of Fit
        ``n_rounds + 1`` fits, of which the first is to real labels.

    Examples
    --------
    >>> st.make_chain(st.Schedule(n_rounds=2, n_samples=[100, 50, 50]), "accumulating")
    [Fit(100 rows, ridge=0), Fit(100 + 50 rows, ridge=0), Fit(100 + 50 + 50 rows, ridge=0)]
    """
    check_choice("chain", chain, CHAINS)
    if not isinstance(schedule, Schedule):
        raise ValueError(f"schedule must be a Schedule; got {type(schedule).__name__}.")
    check_count("n_rounds of a chain", schedule.n_rounds, low=0, high=MAX_FITS - 1)
    first, *later = schedule.settings()
    if any(each.hard_labels for each in (first, *later)):
        raise ValueError(
            "A chain of fits cannot have hard labels, which need fresh rows in every round. "
            "Use the schedule itself, with no chain."
        )
    reuses_rows = chain.startswith("same-rows")
    if reuses_rows and any(
        (each.n_samples, each.covariance) != (first.n_samples, first.covariance) for each in later
    ):
        raise ValueError(
            f"chain={chain!r} has one set of rows. Give one value of n_samples and of covariance."
        )

    first_labels = Rows(first.n_samples, first.covariance).labelled()
    fits = [Fit(first_labels, ridge=first.ridge)]
    for each in later:
        rows = first_labels.rows if reuses_rows else Rows(each.n_samples, each.covariance)
        real = first_labels if chain == "same-rows" else rows.labelled()
        labels = each.real_weight * real + (1 - each.real_weight) * rows.labelled(
            fits[-1], each.label_noise_std
        )
        kept = {"accumulating": fits[-1].batches, "keep-real": (first_labels,)}.get(chain, ())
        fits.append(Fit(*kept, labels, ridge=each.ridge))
    return fits
