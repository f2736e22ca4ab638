import polars as pl
import pytest

import driftsieve as ds


def test_the_figures_are_those_of_the_rows_that_score_finds_credible(cli, tmp_path):
    rows = ds.make_drifting(3000).sort("seen")
    past, later = rows[:2000], rows[2000:]
    detector = ds.fit(past, time="seen", method="info-gain", model="naive-bayes")
    scored = detector.score(later).with_columns(is_attack=later["label"] != "benign")
    evaluation = ds.evaluate(detector, later)
    points = evaluation.to_dict()["set_aside"]
    for point in points:
        is_kept = pl.col("credibility") >= point["credibility_below"]
        kept, aside = scored.filter(is_kept), scored.filter(~is_kept)
        assert point["share"] == pytest.approx(aside.height / later.height)
        assert point["attacks"] == aside["is_attack"].sum()
        assert point["mistakes"] == (aside["alert"] != aside["is_attack"]).sum()
        assert point["detection_rate"] == pytest.approx(kept.filter("is_attack")["alert"].mean())
        assert point["precision"] == pytest.approx(kept.filter("alert")["is_attack"].mean())
    assert evaluation.figures()["f1"] == points[0]["f1"] < points[-1]["f1"]
    assert "Quality against the share set aside" in evaluation._repr_html_()
    detector.save(tmp_path / "a.sieve")
    later.write_csv(tmp_path / "later.csv")
    assert "credibility below" in cli("evaluate", tmp_path / "a.sieve", tmp_path / "later.csv").out
