"""What `likewise evaluate` prints."""

from collections.abc import Sequence

from likewise_engine.lookup.quality_metrics import GroupQuality, Quality


def match_report(quality: Quality) -> str:
    figures = [
        ("Rows", f"{quality.rows:,}", f"{quality.findable:,} have a true match"),
        ("Top 1", _percent(quality.top1), "of those have it as the first candidate"),
        ("Precision", _percent(quality.precision), "of the matches are right"),
        ("Recall", _percent(quality.recall), "of the true matches are found as match"),
        ("With review", _percent(quality.recall_with_review), "as match or review"),
        ("Review share", _percent(quality.review_share), "of all rows go to review"),
    ]
    return _report(figures, quality)


def group_report(quality: GroupQuality) -> str:
    figures = [
        ("Rows", f"{quality.rows:,}", f"of {quality.entities:,} things, in {quality.groups:,} groups"),
        ("Precision", _percent(quality.precision), "of the pairs in a group are one thing"),
        ("Recall", _percent(quality.recall), "of the true pairs are in one group"),
        ("F1", _percent(quality.f1), "is the harmonic mean of the two"),
        ("Wrongly merged", f"{quality.wrongly_merged:,}", "rows are in another thing's group"),
    ]
    return _report(figures, quality)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _report(figures: Sequence[tuple[str, str, str]], quality: Quality | GroupQuality) -> str:
    error = "Calibration error", _percent(quality.calibration_error), "between confidence and truth, on average"
    lines = [f"{name:<18}{value:>9}  {meaning}" for name, value, meaning in (*figures, error)]
    lines += ["", f"{'Confidence':<12}{'Rows':>9}{'Mean':>9}{'Right':>9}"]
    lines += [
        f"{band.start:.1f} to {band.start + 0.1:<5.1f}{band.rows:>9,}{band.confidence:>9.1%}{band.right:>9.1%}"
        for band in quality.bands
    ]
    accept, wanted = quality.accept, f"{100 * quality.wanted_precision:g}%"
    if accept is None:
        return "\n".join([*lines, "", f"No threshold gives {wanted} precision on this sample."])
    advice = f"""For {wanted} precision, use --accept '{{"confidence": {accept.confidence:g}}}'"""
    outcome = (
        f"That gives precision {accept.precision:.1%} and recall {_percent(accept.recall)} here. On more such rows, "
        f"expect at least {accept.precision_at_least:.1%} precision."
    )
    return "\n".join([*lines, "", advice, outcome])
