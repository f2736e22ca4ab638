from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import driftsieve as ds
from driftsieve.analysis.attackers import mimicry_steps
from driftsieve.analysis.evasion import CHANGES


def flags(n_rows, n_flags, seed):
    rng, chances = np.random.default_rng(seed), np.random.default_rng(0).random((2, n_flags))
    chances = 0.1 + chances * 2 / np.sqrt(n_flags)
    is_attack = rng.random(n_rows) < 0.5
    rows = pl.DataFrame(rng.binomial(1, chances[is_attack.astype(int)]))
    return rows.with_columns(label=np.where(is_attack, "attack", "benign"))


def flows(n_rows, seed):
    """Attacks are short, so padding both counts hides them."""
    rng = np.random.default_rng(seed)
    is_attack = rng.random(n_rows) < 0.5
    sizes = rng.lognormal(np.where(is_attack, [[5], [1]], [[7], [3]]), 0.7).round()
    columns = {"bytes": sizes[0], "packets": sizes[1], "other": rng.normal(2 * is_attack)}
    return pl.DataFrame(columns | {"label": np.where(is_attack, "attack", "benign")})


def rates(evaluation, name="detection_rate"):
    return [each[name] for each in evaluation.to_dict()["evasion"]]


@pytest.mark.parametrize("n_flags", [30, 300])
def test_against_a_linear_model_the_attack_is_the_best_there_is(n_flags):
    detector, rows = (
        ds.fit(flags(1500, n_flags, 1), method="all", model="linear"),
        flags(300, n_flags, 2),
    )
    attacks = rows.filter(label="attack")
    weights = detector.model.weights[0] * (1 - 2 * detector.benign)
    pulls = np.sort(np.minimum(weights, 0) * (attacks[detector.features].to_numpy() == 0), axis=1)
    log_odds = logit(detector.score(attacks)["score"].to_numpy())
    best = [np.mean(log_odds + pulls[:, :changes].sum(axis=1) > 0) for changes in CHANGES]
    assert 0.1 < best[1] < best[0]
    assert rates(ds.evaluate(detector, rows, attacker_adds="*")) == pytest.approx(best, abs=0.01)


def test_on_counts_it_does_as_well_as_trying_a_grid_of_values():
    detector, rows = ds.fit(flows(2000, 1), method="all"), flows(200, 2)
    attacks, levels = rows.filter(label="attack"), [0, *np.geomspace(1, 1e5, 30).round()]
    grid = pl.DataFrame(list(product(levels, levels)), ["b", "p"], orient="row")
    padded = attacks.join(grid, how="cross", maintain_order="left_right").with_columns(
        bytes=pl.max_horizontal("bytes", "b"), packets=pl.max_horizontal("packets", "p")
    )
    alerts = detector.score(padded)["alert"].to_numpy().reshape(attacks.height, -1)
    is_single = (grid["b"] * grid["p"] == 0).to_numpy()
    evaluation = ds.evaluate(detector, rows, attacker_adds=["bytes", "packets"])
    by_grid = [alerts[:, is_single].all(axis=1).mean(), alerts.all(axis=1).mean()]
    assert rates(evaluation)[:2] == pytest.approx(by_grid, abs=0.05)
    assert rates(evaluation, "blind_detection_rate")[1] < evaluation.alerts.detection_rate / 2
    assert set(evaluation.evasion.most_added) == {"bytes", "packets"}


def test_a_monotone_model_loses_nothing_and_a_sample_does_not_blur_that():
    detector = ds.fit(flags(1500, 30, 1), attacker_adds="*")
    evaluation = ds.evaluate(detector, flags(3000, 30, 2), attacker_adds="*")
    assert rates(evaluation) == pytest.approx([evaluation.alerts.detection_rate] * 6)
    assert rates(evaluation, "blind_detection_rate")[-1] > evaluation.alerts.detection_rate


def test_the_blind_attacker_raises_what_most_benign_rows_have_above_the_row():
    benign = np.float32([[1, 1, 0, 0], [1, 1, 1, 0], [10, 20, 30, 40], [9, 9, 9, 9]])
    rows = np.float32([[0, 1], [0, 1], [35, np.nan], [0, 0]])
    steps = [each.T.tolist() for each in mimicry_steps(rows, np.arange(3), benign, 4)]
    assert steps[0] == [[0, 1, 35, 0], [1, 1, 20, 0]]
    assert steps[1][0] == [1, 1, 35, 0]
    assert steps[2] == steps[3] == [[1, 1, 40, 0], [1, 1, 20, 0]]


@pytest.fixture(scope="module")
def detector():
    return ds.fit(flows(2000, 1), only=["bytes", "other"], method="all", model="boosted")


def test_the_result_does_not_depend_on_files_or_threads(detector, tmp_path):
    rows, paths = flows(3000, 2), [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path, part in zip(paths, (rows[:700], rows[700:]), strict=True):
        part.write_csv(path)
    whole = ds.evaluate(detector, rows, attacker_adds="bytes", jobs=1)
    assert ds.evaluate(detector, paths, attacker_adds="bytes", jobs=2).evasion == whole.evasion


def test_rows_of_one_side(detector):
    rows = flows(400, 2)
    assert ds.evaluate(detector, rows.filter(label="benign"), attacker_adds="*").evasion is None
    both = rates(ds.evaluate(detector, rows, attacker_adds="bytes"))
    for each in detector, replace(detector, examples=None):
        alone = ds.evaluate(each, rows.filter(label="attack"), attacker_adds="bytes")
        assert rates(alone) == pytest.approx(both, abs=0.1)


def test_columns_that_the_model_does_without(detector):
    evaluation = ds.evaluate(detector, flows(400, 2), attacker_adds="pack*")
    assert rates(evaluation) == pytest.approx([evaluation.alerts.detection_rate] * 6)
    with pytest.raises(ds.InputError, match="did you mean 'bytes'"):
        ds.evaluate(detector, flows(400, 2), attacker_adds="byts")


def test_the_command_prints_it_and_the_report_draws_it(detector, cli, tmp_path):
    model, data, report = (tmp_path / name for name in ("m.sieve", "rows.csv", "report.html"))
    detector.save(model)
    flows(400, 2).write_csv(data)
    command = ("evaluate", model, data, "--attacker-adds", "bytes")
    found = cli(*command, "--json", "--report", report).json
    assert [each["changes"] for each in found["evasion"]] == [1, 2, 5, 10, 20, 50]
    left = found["evasion"][0]["detection_rate"]
    assert left < found["detection_rate"] and found["most_added"] == ["bytes"]
    assert f"{left:.4f}" in cli(*command).out
    assert 'aria-label="Detection after additions"' in report.read_text()
    assert cli("evaluate", model, data, "--json").json["evasion"] is None
