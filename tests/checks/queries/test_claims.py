import pytest

from stallproof.checks.audit import query_claims as claims
from stallproof.checks.queries.trials.traffic import Traffic
from stallproof.spec.results.verdicts import Ruling


@pytest.mark.parametrize(
    ("claim", "ruling", "figures"),
    [
        ("idle-models-dilute", Ruling.HOLDS, ["495.05", "330.03"]),
        ("offset-two-thirds", Ruling.HOLDS, ["666.67"]),
        ("fixes-read-true-wait", Ruling.HOLDS, ["1000 and 1000"]),
        ("delta-breaks-on-restart", Ruling.HOLDS, []),
        ("pooled-exact-with-ensembles", Ruling.REFUTED, ["501"]),
    ],
)
def test_the_evaluator_gives_the_reports_figures(claim, ruling, figures):
    evidence = claims.QUERY_CLAIMS[claim]()
    assert evidence.ruling is ruling
    assert all(figure in evidence.summary for figure in figures)


def test_each_ruling_turns_with_the_query_or_the_traffic():
    assert claims.idle_models_dilute(claims.POOLED).ruling is Ruling.REFUTED
    assert claims.idle_models_dilute(traffic=Traffic(count=500)).ruling is Ruling.REFUTED
    assert claims.offset_two_thirds(claims.POOLED).ruling is Ruling.REFUTED
    assert claims.fixes_read_true_wait([claims.POOLED, claims.CHART]).ruling is Ruling.REFUTED
    assert claims.delta_breaks_on_restart(claims.POOLED).ruling is Ruling.REFUTED
    assert claims.pooled_exact_with_ensembles(claims.WORST_MODEL).ruling is Ruling.HOLDS
