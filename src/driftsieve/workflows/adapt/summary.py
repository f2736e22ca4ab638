"""What a run of `adapt` changed, as `Detector.adaptation` holds it."""

from dataclasses import replace
from functools import partial
from typing import Any

from driftsieve.detector.pipeline import ScoringPipeline
from driftsieve.models.adapted import AdaptedModel
from driftsieve.workflows.adapt.groups import review_groups
from driftsieve.workflows.adapt.learning import SiteFit
from driftsieve.workflows.adapt.reading import SiteRows
from driftsieve.workflows.adapt.verdicts import on_site, verdicts_of


def summarise(
    old: ScoringPipeline,
    new: ScoringPipeline,
    rows: SiteRows,
    learned: SiteFit,
    n_read: int,
    n_jobs: int | None,
) -> dict[str, Any]:
    verdicts = verdicts_of(new)
    is_drawn = rows["is_drawn"]
    is_known, rows = learned.is_known[is_drawn], rows.take(is_drawn)
    summary = {
        "rows": n_read,
        "sampled_rows": len(rows),
        "dismissed": verdicts.benign.shape[1],
        "confirmed": verdicts.attacks.shape[1],
        "trust": learned.model.trust,
        "estimated": new.calibration.is_estimate(new.false_alarm_rate),
    }
    if learned.model.normal is None:
        return summary
    scale, after = max(n_read / len(rows), 1), learned.scores[is_drawn] > new.threshold
    if old.site:
        before = on_site(old, new.encoder)(rows.values).alert
    else:
        before = learned.fitted_scores[is_drawn] > old.threshold
    # The old detector, taking the new categories for unseen ones.
    wrapped = AdaptedModel(old.model, old.encoder.n_categories, old.benign, 1.0)
    groups = partial(review_groups, embedding=learned.model.normal.embedding, n_jobs=n_jobs)
    return summary | {
        "alert_rate_before": float(before.mean()),
        "alert_rate": float(after.mean()),
        "silenced": groups(
            replace(old, encoder=new.encoder, model=wrapped),
            rows=rows.take(before & ~after),
            scale=scale,
        ),
        "known_attacks": groups(new, rows=rows.take(is_known & after), scale=scale),
    }


def joined_summaries(summaries: list[dict[str, Any]]) -> dict[str, Any]:
    """One summary for both of a detector's models. One with too few rows took only verdicts."""
    adapted = [each for each in summaries if each["rows"]]
    counts = ("rows", "sampled_rows", "dismissed", "confirmed", "overruled")
    joined = adapted[0] | {key: sum(each[key] for each in summaries) for key in counts}
    for key in ("alert_rate_before", "alert_rate"):
        joined[key] = sum(each[key] * (each["rows"] / joined["rows"]) for each in adapted)
    for key in ("silenced", "known_attacks"):
        groups = (group for each in adapted for group in each[key])
        joined[key] = sorted(groups, key=lambda group: -group["rows"])
    pasts = zip(("long", "short"), summaries, strict=False)
    return joined | {
        "estimated": any(each["estimated"] for each in adapted),
        "unadapted_past": next((past for past, each in pasts if not each["rows"]), None),
    }
