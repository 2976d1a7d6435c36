from hypothesis import given
from hypothesis import strategies as st

from stallproof.reports.document.short_names import short_names


def test_names_that_differ_in_the_middle_keep_that_part():
    names = [f"ranking_cross_encoder_{size}_english_fp16_v2" for size in ("base", "tiny")]
    spell = short_names(names, 22)
    assert [spell(f"{name}/0") for name in names] == ["rankin..r_base..p16_v2/0", "rankin..r_tiny..p16_v2/0"]


@given(st.sets(st.text("a.", min_size=8, max_size=20), max_size=8))
def test_short_names_stay_distinct(names):
    assert len(set(map(short_names(names, 10), names))) == len(names)
