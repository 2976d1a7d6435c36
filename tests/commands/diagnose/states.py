"""What `diagnose` must say of each state of a real Triton."""

from tests.support import DATA

RECORDINGS = DATA / "live"
# Each model's verdict, then the live finding's level and cause.
EXPECTED = {
    "short-delay": ({"ranker": "ok"}, None),
    "long-delay": ({"ranker": "ok"}, None),
    "bursts": ({"ranker": "ok"}, None),
    "saturated": ({"ranker": "saturated"}, None),
    "saturated-quick": ({"ranker": "saturated"}, None),
    "slow-model": ({"ranker": "slow"}, None),
    "slow-model-cold": ({"ranker": "undecided"}, None),
    "behind-a-slow-holder": ({"ranker": "slow", "trainer": "idle"}, None),
    "overloaded": ({"ranker": "overloaded"}, ("warning", None)),
    "timing-out": ({"ranker": "overloaded"}, ("warning", None)),
    "queue-full": ({"ranker": "overloaded"}, ("warning", None)),
    "waiting-for-a-slot": ({"ranker": "overloaded"}, ("warning", None)),
    "one-at-a-time": ({"ranker": "lost-capacity"}, ("warning", "idle-instances")),
    "leaked": ({"ranker": "lost-capacity"}, ("error", "consumer-drift")),
    "lost-wakeup": ({"ranker": "lost-capacity"}, ("error", "lost-wakeup")),
    "half-hung": ({"ranker": "lost-capacity"}, ("error", None)),
    "hung-behind-a-timeout": ({"ranker": "stalled"}, ("error", None)),
    "head-of-line": (
        {"summarize": "stalled", "tokenizer": "stalled", "translate": "stalled", "spare": "idle"},
        ("error", "limiter-deadlock"),
    ),
    "lost-grant": (
        {"summarize": "stalled", "tokenizer": "stalled", "translate": "stalled", "spare": "idle"},
        ("error", "limiter-deadlock"),
    ),
    "hold-and-wait": ({"summarize": "stalled", "tokenizer": "stalled"}, ("error", "resource-deadlock")),
    "ring": ({"plan": "stalled", "act": "stalled"}, ("error", "call-cycle")),
}


def outcome(report):
    verdicts = {row["model"]: row["verdict"] for row in report["activity"]}
    live = [(finding["level"], finding["cause"]) for finding in report["findings"] if finding["live"]]
    assert len(live) <= 1, live
    return verdicts, next(iter(live), None)
