"""`fit` and `update` do not save what their own held-out rows show to be clearly worse."""

import numpy as np
import polars as pl
import pytest

import driftsieve as ds
from driftsieve.detector.detector import Verdicts
from driftsieve.methods.auto.selector import DriftSelector
from driftsieve.selection.method import Choice
from driftsieve.workflows.trial import is_clearly_worse


def verdicts(scores):
    return Verdicts(scores, scores > 1.5, (scores > 1.5).astype(np.int32), np.ones(len(scores)))


def scored(n_rows, *shifts, seed=0):
    rng = np.random.default_rng(seed)
    is_attack = np.arange(n_rows) % 3 == 0
    return is_attack, *(verdicts(rng.normal(size=n_rows) + each * is_attack) for each in shifts)


def test_only_a_large_and_sure_loss_is_clear():
    assert is_clearly_worse(*scored(3000, 2, 3))
    assert not is_clearly_worse(*scored(3000, 3, 2))
    assert not is_clearly_worse(*scored(300_000, 2.95, 3))
    assert sum(is_clearly_worse(*scored(90, 3, 3, seed=seed)) for seed in range(200)) <= 6


def test_a_good_ranking_with_a_useless_threshold_is_worse():
    is_attack, good = scored(3000, 3)
    assert is_clearly_worse(is_attack, good._replace(alert=good.score > 9), good)


def test_rows_of_one_side_can_show_a_loss():
    is_attack, own, other = scored(900, 1, 3)
    own, other = (Verdicts(*(each[is_attack] for each in both)) for both in (own, other))
    assert is_clearly_worse(is_attack[is_attack], own, other)


@pytest.mark.parametrize("n_rows", [200, 1500])
def test_many_faint_signs_are_not_cut_down_to_chance(n_rows):
    rng = np.random.default_rng(3)
    y = rng.random(n_rows + 5000) < 0.4
    X = rng.normal(size=(len(y), 40)) + (4.5 / n_rows**0.5) * y[:, None] * (np.arange(40) >= 10)
    table = pl.DataFrame(X).with_columns(label=y)
    chosen, everything = (
        ds.evaluate(ds.fit(table[:n_rows], method=method), table[n_rows:]).curve.auc
        for method in ("auto", "all")
    )
    assert chosen > everything - 0.04 > 0.57


@pytest.fixture(scope="module")
def late_signal():
    """`late` marks attacks only from shortly before the latest fifth, and `early` until then."""
    rng = np.random.default_rng(0)
    y, age = rng.random(6000) < 0.3, np.linspace(0, 1, 6000)
    early = rng.normal(size=6000) + 5 * y * (age < 0.795)
    noise = {f"noise_{n}": rng.normal(size=6000) for n in range(6)}
    late = (y & (age > 0.785)) * rng.uniform(1, 2, 6000)
    return pl.DataFrame(
        {
            "seen": 1_700_000_000 + 3600 * np.arange(6000),
            "early": early,
            "late": late,
            **noise,
            "label": y,
        }
    )


@pytest.fixture
def drops_late(monkeypatch):
    def select(self, data, run):
        return Choice(data.names == "early")

    monkeypatch.setattr(DriftSelector, "select", select)


def test_all_features_replace_a_choice_that_proves_worse(late_signal, drops_late, cli, tmp_path):
    late_signal.write_parquet(tmp_path / "rows.parquet")
    ran = cli("fit", tmp_path / "rows.parquet", "--time", "seen", "-o", tmp_path / "m")
    assert "as many as possible are kept" in " ".join(ran.out.split())
    training = (detector := ds.load(tmp_path / "m")).training
    assert "late" in detector.features and training["kept_all"]
    assert training["held_out"] == training["all_features"]


def test_a_limit_is_kept_and_its_price_is_told(late_signal, drops_late, cli, tmp_path):
    late_signal.write_parquet(rows := tmp_path / "rows.parquet")
    ran = cli("fit", rows, "--time", "seen", "--max-features", 1, "-o", tmp_path / "m")
    assert ds.load(tmp_path / "m").features == ["early"]
    assert "What the limit costs" in ran.out


def test_a_limit_that_leaves_room_does_not_excuse_a_poor_choice(late_signal, drops_late):
    detector = ds.fit(late_signal, time="seen", max_features=4, require="early")
    assert len(detector.features) == 4 and {"early", "late"} <= set(detector.features)


def test_update_keeps_the_old_detector_unless_told_otherwise(cli, tmp_path):
    table = ds.make_drifting(6000, drift=False, n_noise=2, n_fading=0)
    (old := ds.fit(table[:3000], time="seen")).save(model := tmp_path / "old")
    # The old rows come back with shuffled labels, as after a careless join.
    wrong = table[:5400].with_columns(pl.col("label").shuffle(0))
    pl.concat([wrong, table[5400:]]).write_parquet(rows := tmp_path / "rows.parquet")
    new, page = tmp_path / "new", tmp_path / "page.html"
    result = cli("update", model, rows, "-o", new, "--json", "--report", page).json
    assert result["kept_old"] and result["new"]["f1"] < result["old"]["f1"] - 0.2
    assert new.read_bytes() == model.read_bytes()
    assert "the old one is kept" in page.read_text()
    assert ds.update(old, rows, method="auto", max_features=None, require=[]).fit_result.kept_old
    for options in (["--model", "linear"], ["--ignore", old.features[0]], ["--max-features", 1]):
        ran = cli("update", model, rows, "-o", new, *options)
        assert "clearly worse than the old one" in " ".join(ran.out.split())
        assert new.read_bytes() != model.read_bytes()


def test_twenty_labels_do_not_reduce_a_detector_to_one_column():
    table = ds.make_drifting(3020, drift=False, n_noise=2, n_fading=0).drop("seen")
    old = ds.fit(table[:3000])
    few = table[3000:].with_columns(label=pl.Series(["benign", "ransomware"] * 10))
    new = ds.update(old, few.with_columns(sensor=pl.col("label") == "benign"), use="sensor")
    assert new.fit_result.kept_old and new.features == old.features


def test_a_table_that_one_feature_separates_is_fitted():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 3 == 0
    table = pl.DataFrame({"bytes": rng.integers(40, 9000, 600) + 500_000 * y, "label": y})
    for seed in range(4):
        assert ds.fit(table, seed=seed).score(table)["alert"].to_list() == y.tolist()


def test_a_small_table_is_learned_whole_and_keeps_its_budget():
    table = ds.make_drifting(24_000, drift=False, n_fading=0, n_stable=2, n_noise=2).drop("seen")
    rates = []
    for seed in range(8):
        rows = table[1500 * seed : 1500 * (seed + 1)]
        detector = ds.fit(rows, method="all", false_alarm_rate=0.02, seed=seed)
        assert detector.model is not detector.fit_result.calibrated
        rates.append(ds.evaluate(detector, table[12_000:]).alerts.false_alarm_rate)
    assert 0.005 < np.mean(rates) <= 0.02


def creeping(n_rows, start, stop, seed):
    """Benign rows that move towards the attacks as time passes."""
    rng, age = np.random.default_rng(seed), np.linspace(start, stop, n_rows)
    y = rng.random(n_rows) < 0.2
    values = {"size": rng.normal(size=n_rows) + np.where(y, 4, age), "label": y}
    return pl.DataFrame(values | {"seen": 1_600_000_000 + np.arange(n_rows) * 600})


def test_the_saved_threshold_allows_for_false_alarms_that_rose_within_the_table():
    options = {"time": "seen", "false_alarm_rate": 0.02, "method": "all", "model": "linear"}
    detector = ds.fit(creeping(20_000, 0, 1, 0), **options)
    assert detector.fit_result.held_out.figures()["false_alarm_rate"] > 0.03
    later = creeping(20_000, 1, 1.25, 1).filter(~pl.col("label"))
    assert detector.score(later)["alert"].mean() < 0.03
    assert not ds.fit(creeping(20_000, 0, 0, 0), **options).calibration.spent
