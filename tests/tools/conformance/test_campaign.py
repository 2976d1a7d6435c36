from dataclasses import replace

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.replay.comparison import differing
from stallproof.spec.results.replay import ReplayReport
from stallproof.spec.triton.behaviour import RELEASED
from tools.conformance.campaign import Campaign


def test_the_differential_test_finds_and_shrinks_a_server_that_differs():
    def on_a_server_that_runs_long(scenario):
        longer = tuple(replace(request, run_ms=request.run_ms + 200) for request in scenario.requests)
        run, observed = simulate(scenario), simulate(replace(scenario, requests=longer)).observed
        return ReplayReport("made up", run, observed, not differing(run, observed), "")

    campaign = Campaign(on_a_server_that_runs_long, RELEASED, shrink_seconds=600)
    campaign.run(1, first_seed=0)
    (found,), (smallest,) = campaign.reports, campaign.smallest
    assert len(found.observed) >= 6
    assert len(smallest.observed) == 1
