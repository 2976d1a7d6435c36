"""Figures in the live rules' messages."""

from stallproof.checks.rules.live.activity import Activity
from stallproof.checks.rules.words import counted


def seconds(value: float) -> str:
    if value < 1:
        return f"{1000 * value:.3g} ms"
    return f"{value:.3g} s" if value < 100 else f"{value:,.0f} s"


def pending_requests(activity: Activity) -> str:
    fewest, most = min(activity.pending), max(activity.pending)
    return counted(most, "request") if fewest == most else f"{fewest:,} to {most:,} requests"


def instances(activity: Activity) -> str:
    by_gpu = activity.threads < len(activity.config.instances)
    return counted(activity.threads, "GPU thread" if by_gpu else "instance")
