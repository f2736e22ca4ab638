"""Synthetic flows of two sites. The second has ordinary traffic that alarms the first's model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftsieve as ds
from driftsieve.detector.calibration import Calibration
from driftsieve.report.adaptation import cautions
from driftsieve.workflows.adapt import adaptation

# The service, and the logs of the usual bytes sent, bytes received and seconds.
KINDS = {
    "web": ("http", 6.5, 9, 0),
    "lookup": ("dns", 4, 5, -3),
    "scan": ("none", 3, 0.5, -5),
    "beacon": ("http", 9, 3, 3),
    "backup": ("rsync", 13, 3, 5),
    "chat": ("irc", 2, 12, 7),
}
ATTACKS = ("scan", "beacon", "chat")


def traffic(seed, **counts):
    rng, parts = np.random.default_rng(seed), []
    for kind, n_rows in counts.items():
        service, *logs = KINDS[kind]
        sizes = np.exp(rng.normal(logs, 0.2 if kind in ATTACKS else 0.6, (n_rows, 3))).round(4)
        parts.append(
            pl.DataFrame(sizes, ["sent", "received", "seconds"], orient="row").with_columns(
                service=pl.lit(service), label=pl.lit(kind if kind in ATTACKS else "benign")
            )
        )
    return pl.concat(parts).sample(fraction=1, shuffle=True, seed=seed)


def ordinary(seed, n_rows=3000, **others):
    share = n_rows // 3
    return traffic(seed, web=share, lookup=share, backup=share, **others)


def alerts(detector, rows):
    return detector.score(rows)["alert"].mean()


def as_verdicts(rows, word):
    return rows.with_columns(label=pl.lit(word))


@pytest.fixture(scope="module")
def fitted():
    rows = traffic(0, web=1500, lookup=1000, scan=400, beacon=400)
    return ds.fit(rows, method="all", false_alarm_rate=0.01)


@pytest.fixture(scope="module")
def own():
    return ordinary(1, scan=10, chat=15).drop("label")


@pytest.fixture(scope="module")
def adapted(fitted, own):
    return ds.adapt(fitted, own)


def test_the_budget_holds_at_the_site_and_attacks_still_alert(fitted, adapted):
    later = ordinary(2, 9000)
    assert alerts(fitted, later) > 0.25
    assert 0.001 < alerts(adapted, later) < 0.015
    verdicts = adapted.score(traffic(3, scan=200, beacon=200), keep="label")
    assert (verdicts["predicted"] == verdicts["label"]).mean() > 0.97


def test_a_few_unknown_attacks_among_the_rows_do_not_become_normal(adapted):
    assert alerts(adapted, traffic(4, chat=200)) > 0.95


def test_what_was_silenced_is_listed_by_group(fitted, own, adapted):
    is_silenced = fitted.score(own)["alert"] & ~adapted.score(own)["alert"]
    groups = adapted.adaptation["silenced"]
    assert sum(each["rows"] for each in groups) == is_silenced.sum()
    assert groups[0]["example"]["service"] == "rsync"
    assert own[groups[0]["row"] - 1, "sent"] == pytest.approx(groups[0]["example"]["sent"])
    assert {each["predicted"] for each in adapted.adaptation["known_attacks"]} >= {"scan"}


@pytest.mark.parametrize("rate", [0.01, 0.001])
@pytest.mark.parametrize("n_attacks", [60, 250])
def test_known_attacks_beyond_the_budget_still_alert(fitted, n_attacks, rate):
    rows = ordinary(5, beacon=n_attacks).drop("label")
    adapted = ds.adapt(fitted, rows, false_alarm_rate=rate)
    assert alerts(adapted, traffic(6, beacon=300)) > 0.9
    assert alerts(adapted, ordinary(7, 6000)) < 2 * rate


@pytest.mark.parametrize("n_benign", [3000, 0])
def test_an_infected_capture_is_refused_until_its_attacks_are_confirmed(fitted, n_benign):
    rows = ordinary(8, n_benign, beacon=3000)
    with pytest.raises(ds.InputError, match="like attacks that the detector knows"):
        ds.adapt(fitted, rows.drop("label"))
    if n_benign:
        confirmed = rows.filter(label="beacon").head(30)
        adapted = ds.adapt(fitted, rows.drop("label"), verdicts=confirmed)
        assert alerts(adapted, traffic(9, beacon=300)) > 0.95


def test_a_flood_of_one_alerting_row_is_refused_until_it_is_dismissed(fitted):
    row = fitted.score(backups := traffic(32, backup=50), keep="*").sort("score").tail(1)
    row = row.select(backups.columns)
    rows = pl.concat([ordinary(33), *[row] * 4000]).drop("label")
    with pytest.raises(ds.InputError, match="cannot be presumed benign"):
        ds.adapt(fitted, rows)
    assert alerts(ds.adapt(fitted, rows, verdicts=row), row) == 0


def test_too_few_rows_are_refused(fitted, adapted, own):
    for detector in (fitted, adapted):
        with pytest.raises(ds.InputError, match=r"150 of the site's rows .* takes 200"):
            ds.adapt(detector, own.head(150))
    with pytest.raises(ds.InputError, match="too few"):
        ds.adapt(fitted, verdicts=traffic(1, scan=5))


def test_a_dismissal_lasts_until_it_is_undone_or_confirmed(adapted, own):
    rows = traffic(10, scan=3)
    copies = rows.with_columns(pl.col("sent", "seconds") * 1.03)
    quiet = ds.adapt(adapted, as_verdicts(rows, "False positive"))
    again = ds.adapt(quiet, ordinary(11).drop("label"))
    for each in (quiet, again):
        assert alerts(each, pl.concat([rows, copies])) == 0
        assert alerts(each, traffic(12, beacon=100)) > 0.95
    assert alerts(ds.adapt(again, undo=rows), copies) == 1
    confirmed = ds.adapt(again, verdicts=copies)
    assert alerts(confirmed, rows) == 1
    assert alerts(ds.adapt(confirmed, verdicts=as_verdicts(copies, "benign")), copies) == 1
    with pytest.raises(ds.InputError, match="nothing to undo"):
        ds.adapt(again, undo=own.head(5))


def test_a_dismissal_does_not_cover_another_new_category(adapted):
    row = traffic(13, chat=1)
    quiet = ds.adapt(adapted, as_verdicts(row.with_columns(service=pl.lit("mqtt")), "benign"))
    assert quiet.score(row.with_columns(service=pl.lit("MQTT")))["score"][0] == 0
    assert quiet.score(row.with_columns(service=pl.lit("telnet")))["score"][0] > 0


def test_confirming_a_few_rows_catches_an_attack_that_had_become_normal(fitted):
    rows = ordinary(14, chat=200)
    adapted, later = ds.adapt(fitted, rows.drop("label")), traffic(15, chat=200)
    assert alerts(adapted, later) < 0.5
    taught = ds.adapt(adapted, rows.filter(label="chat").head(10))
    assert alerts(taught, later) > 0.9
    assert alerts(taught, ordinary(16, 6000)) < 0.015
    assert taught.adaptation["attack_labels"] == ["chat"]


def test_a_confirmed_attack_that_looks_ordinary_does_not_condemn_its_neighbours(adapted):
    taught = ds.adapt(adapted, as_verdicts(ordinary(30, 6), "beacon"))
    assert alerts(taught, ordinary(31, 9000)) < 0.03  # the budget, and six rows' near copies


def test_dismissing_the_highest_rows_does_not_loosen_the_threshold(fitted):
    rows = ordinary(17)
    adapted = ds.adapt(fitted, rows.drop("label"))
    highest = adapted.score(rows)["score"].arg_sort(descending=True)[:100]
    assert alerts(ds.adapt(adapted, rows[highest]), ordinary(18, 15_000)) < 0.015


def test_runs_repeat_on_any_threads_and_mistakes_do_not_pile_up(fitted, own, adapted):
    scores = adapted.score(own)
    for again in (ds.adapt(fitted, own, jobs=1), ds.adapt(adapted, own), ds.adapt(adapted)):
        assert again.score(own).equals(scores)


def test_drift_then_compares_with_the_site(fitted, adapted):
    later = ordinary(19).drop("label")
    assert ds.drift(fitted, later).drifted
    assert not ds.drift(adapted, later).drifted


def test_a_long_input_is_sampled_and_keeps_every_verdict(fitted, monkeypatch):
    monkeypatch.setattr(adaptation, "_SAMPLE_ROWS", (3000, 3000))
    dismissed = as_verdicts(traffic(20, scan=5), "benign")
    rows = pl.concat([as_verdicts(ordinary(21, 300_000), ""), dismissed])
    adapted = ds.adapt(fitted, rows)
    assert adapted.adaptation["rows"] == rows.height
    assert adapted.adaptation["sampled_rows"] == 3000
    assert alerts(adapted, dismissed) == 0
    assert sum(each["rows"] for each in adapted.adaptation["silenced"]) > 80_000


def test_a_rate_too_low_to_count_is_estimated_and_called_so(fitted, cli, tmp_path):
    fitted.save(tmp_path / "a.sieve")
    ordinary(22, 6000).drop("label").write_csv(tmp_path / "own.csv")
    command = ["adapt", tmp_path / "a.sieve", tmp_path / "own.csv", "-o", tmp_path / "b.sieve"]
    assert "an estimated 0.002% false alarms" in cli(*command, "--false-alarm-rate", 2e-5).out
    adapted = ds.load(tmp_path / "b.sieve")
    assert alerts(adapted, ordinary(23, 150_000)) < 5 * 2e-5
    assert alerts(adapted, traffic(24, beacon=200)) > 0.9
    assert not cli(*command, "--json").json["estimated"]
    assert "takes 50,000" in cli(*command, "--false-alarm-rate", 1e-6).err


@pytest.mark.parametrize("draw", ["exponential", "normal", "gumbel"])
def test_the_tail_estimate_is_of_the_right_size(draw):
    rng, rate = np.random.default_rng(0), 1e-4

    def scores(n_rows):
        return np.sort(1 / (1 + np.exp(4 - getattr(rng, draw)(size=n_rows))))

    later = scores(2_000_000)
    thresholds = [Calibration(scores(5000), later[:0], True).threshold(rate) for _ in range(41)]
    assert rate / 3 < (later > np.median(thresholds)).mean() < 2 * rate


@settings(max_examples=5)
@given(seed=st.integers(0, 1000), n_verdicts=st.integers(1, 40))
def test_every_verdict_is_obeyed_and_a_confirmation_prevails(adapted, seed, n_verdicts):
    rows = ordinary(seed, 30, scan=10, chat=10).head(n_verdicts)
    is_confirmed = pl.Series(np.random.default_rng(seed).random(n_verdicts) < 0.3)
    taught = ds.adapt(
        adapted, rows.with_columns(label=is_confirmed.cast(pl.String).replace("true", "yes"))
    )
    verdicts = taught.score(rows)
    assert verdicts["alert"].filter(is_confirmed).all()
    assert set(verdicts["score"].filter(~is_confirmed)) <= {0, 1}  # 1 beside a confirmed row


def test_the_command_takes_logs_and_verdicts_and_reports(fitted, own, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted.save("a.sieve")
    own.with_columns(host=pl.lit("<b>pc")).write_csv("own.csv")
    dismissed = as_verdicts(traffic(25, scan=2), "fp")
    dismissed.write_csv("verdicts.csv", separator=";")
    ran = cli("adapt", "a.sieve", "own.csv", "verdicts.csv", "-o", "b.sieve", "--report", "r.html")
    assert "service rsync" in ran.out or "sent " in ran.out
    assert "2 dismissed" in ran.out
    assert "2 dismissed" in cli("info", "b.sieve").out
    assert alerts(ds.load("b.sieve"), dismissed) == 0
    command = ["adapt", "a.sieve", "own.csv", "--group", "host", "-o", "c.sieve"]
    assert cli(*command, "--report", "r.html", "--json").json["silenced"][0]["entities"] == [
        "<b>pc"
    ]
    assert "&lt;b&gt;pc" in Path("r.html").read_text()
    assert (
        cli("adapt", "b.sieve", "--undo", "verdicts.csv", "-o", "d.sieve", "--json").json[
            "dismissed"
        ]
        == 0
    )
    assert "no label" in cli("adapt", "b.sieve", "--verdicts", "own.csv", "-o", "e.sieve").err


def test_an_adapted_detector_is_saved_explained_and_exported(adapted, own, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    labelled = pl.concat([as_verdicts(traffic(26, scan=3), "benign"), traffic(27, chat=3)])
    taught = ds.adapt(adapted, labelled)
    assert taught.score(own, explain=True).filter("alert")["reason_1"].is_not_null().all()
    taught = replace(taught, model=replace(taught.model, trust=0.5))
    taught.save(tmp_path / "model.sieve")
    rows = pl.concat([labelled.drop("label"), own.head(300)])
    verdicts = ds.load(tmp_path / "model.sieve").score(rows)
    assert verdicts["score"].equals(taught.score(rows)["score"])
    ds.export_onnx(taught, tmp_path / "model.onnx")
    numbers = rows.with_columns(pl.col(pl.Float64).cast(pl.Float32))
    feed = {name: numbers[name].to_numpy()[:, None] for name in taught.features}
    scores = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)[0]
    np.testing.assert_allclose(scores, verdicts["score"], atol=1e-4)


def test_additions_still_cannot_lower_a_score(own):
    rows = traffic(0, web=1500, lookup=1000, beacon=400)
    monotone = ds.fit(rows, method="all", false_alarm_rate=0.01, attacker_adds="received")
    adapted = ds.adapt(monotone, own)
    padded = own.with_columns(pl.col("received") * 30)
    assert (adapted.score(padded)["score"] >= adapted.score(own)["score"]).all()


def test_a_detector_without_examples_keeps_its_model(fitted):
    adapted = ds.adapt(replace(fitted, examples=None), traffic(28, web=2000, lookup=1000, scan=90))
    assert adapted.adaptation["trust"] == 1
    assert alerts(adapted, traffic(29, scan=100, beacon=100)) > 0.95


def test_a_model_of_the_first_format_can_be_adapted():
    formats = Path(__file__).parents[1] / "detector/formats"
    detector, rows = ds.load(formats / "v1-auto.sieve"), pl.read_csv(formats / "v1-auto.csv")
    quiet = rows.filter(~detector.score(rows)["alert"]).select(detector.features)
    adapted = ds.adapt(detector, quiet.sample(400, with_replacement=True, seed=0))
    assert alerts(adapted, rows.filter(detector.score(rows)["score"] > 0.9)) > 0.9


def test_an_infected_public_capture_does_not_become_normal(real_data):
    rows = ds.read_table(real_data / "network/zeek/iot23-34-1.conn.log.labeled.xz")
    detector = ds.fit(rows[::4], method="all", model="boosted", false_alarm_rate=0.01)
    with pytest.raises(ds.InputError, match="like attacks that the detector knows"):
        ds.adapt(detector, rows[1::4].drop("label"))


def user_days(seed, n_days, extra=0):
    """An attack is five times the user's own count. With `extra`, so are some ordinary days."""
    rng, (days, users) = np.random.default_rng(seed), np.divmod(np.arange(n_days * 40), 40)
    is_attack = (rng.random(len(days)) < 0.04) & (extra == 0)
    files = (5 + users % 5 + rng.random(len(days))) * (1 + 4 * is_attack) + extra * (days % 3 == 1)
    dates = np.datetime64("2024-01-01") + days
    return pl.DataFrame({"user": users, "day": dates, "files": files, "label": is_attack})


@pytest.fixture(scope="module")
def with_history():
    roles = {"group": "user", "time": "day", "extract": "history", "max_features": 3}
    quick = {"method": "info-gain", "model": "boosted", "false_alarm_rate": 0.02}
    return ds.fit(user_days(0, 100), **roles, **quick)


def test_the_budget_holds_on_logs_in_which_everyone_has_a_short_past(with_history, tmp_path):
    site, later = (user_days(seed, 25, extra=300).drop("label") for seed in (1, 2))
    ds.adapt(with_history, site).save(tmp_path / "site.sieve")
    detector = ds.load(tmp_path / "site.sieve")
    assert alerts(with_history, later) > 0.2
    assert alerts(detector, later) < 0.04
    assert detector.adaptation["rows"] == len(site)
    assert detector.adaptation["unadapted_past"] == "long"
    settled = ds.extract_history(user_days(3, 100), group="user", time="day")[-1000:]
    assert detector.score(settled)["alert"].equals(with_history.score(settled)["alert"])


@pytest.mark.parametrize("first_row", [0, 2500])
def test_verdicts_hold_for_rows_with_a_short_past(with_history, first_row):
    table = ds.extract_history(user_days(1, 100), group="user", time="day")
    detector = ds.adapt(with_history, table[first_row:].filter(~pl.col("label")).drop("label"))
    assert detector.adaptation["unadapted_past"] == ("short" if first_row else None)
    early = table[:400].filter(detector.score(table[:400])["alert"])[:3]
    quiet = ds.adapt(detector, verdicts=as_verdicts(early, "benign"))
    assert (len(early), alerts(quiet, early)) == (3, 0)
    assert alerts(ds.adapt(quiet, undo=early), early) == 1


def numbers(seed, n_features, n_benign, n_attacks, shift=0):
    """Three of the features tell attacks, and the others are noise."""
    values = np.random.default_rng(seed).normal(10, 1, (n_benign + n_attacks, n_features))
    is_attack = np.arange(len(values)) >= n_benign
    values[:, :3] += np.where(is_attack, 3, shift)[:, None]
    table = pl.DataFrame(values, orient="row").with_columns(label=is_attack)
    return table.sample(fraction=1, shuffle=True, seed=seed)


def test_dismissals_lift_the_refusal_of_traffic_that_only_resembles_attacks():
    fitted = ds.fit(numbers(0, 4, 2000, 500), method="all", model="boosted", false_alarm_rate=0.01)
    site = numbers(1, 4, 2000, 0, shift=6).drop("label")
    with pytest.raises(ds.InputError, match="like attacks"):
        ds.adapt(fitted, site)
    detector = ds.adapt(fitted, site, verdicts=as_verdicts(site[:30], "benign"))
    assert alerts(detector, numbers(2, 4, 2000, 0, shift=6)) < 0.04
    assert alerts(detector, numbers(3, 4, 0, 200)) > 0.9


def test_a_dismissal_that_a_confirmation_overrules_is_reported(fitted):
    rows = traffic(5, chat=2)
    confirmed = ds.adapt(fitted, ordinary(1).drop("label"), verdicts=rows)
    assert confirmed.adaptation["overruled"] == 0
    assert ds.adapt(confirmed, verdicts=as_verdicts(rows, "benign")).adaptation["overruled"] == 2


def test_known_attacks_stay_known_among_many_features_that_say_nothing():
    fitted = ds.fit(numbers(0, 60, 1600, 400), method="all", model="boosted", false_alarm_rate=0.01)
    detector = ds.adapt(fitted, numbers(1, 60, 1400, 100).drop("label"))
    assert alerts(detector, numbers(2, 60, 0, 200)) > 0.95
    assert alerts(detector, numbers(3, 60, 1000, 0)) < 0.03
    assert "Far more rows alert" in cautions(detector)[0]


def test_a_class_stays_an_attack_though_its_name_is_a_word_for_no_verdict(fitted):
    renamed = replace(fitted, classes=["open" if c == "scan" else c for c in fitted.classes])
    verdicts = as_verdicts(traffic(5, scan=2), "open")
    detector = ds.adapt(renamed, ordinary(1).drop("label"), verdicts=verdicts)
    assert detector.adaptation["confirmed"] == 2


@pytest.mark.parametrize("seed", [1, 2], ids=["the fitted rows", "other rows"])
def test_no_stored_row_vouches_for_itself_when_a_novelty_detector_is_adapted(seed):
    own = ds.fit(numbers(1, 60, 400, 0).drop("label"), method="novelty")
    detector = ds.adapt(own, numbers(seed, 60, 400, 0).drop("label"))
    assert alerts(detector, numbers(3, 60, 2000, 0)) < 0.03
    assert alerts(detector, numbers(4, 60, 200, 0, shift=10)) > 0.9


def test_a_remark_after_a_dismissal_does_not_make_it_a_confirmation(fitted):
    words = ["Benign (backup job)", "FP: our scanner", "not malicious", "not benign"]
    verdicts = traffic(5, chat=4).with_columns(label=pl.Series(words))
    found = ds.adapt(fitted, ordinary(1).drop("label"), verdicts=verdicts).adaptation
    assert (found["dismissed"], found["attack_labels"]) == (3, ["not benign"])


def test_a_large_silenced_group_gets_a_caution(fitted):
    assert "One silenced group is 3" in cautions(ds.adapt(fitted, ordinary(1).drop("label")))[0]


def test_a_newcomers_habit_is_not_a_known_attack_of_users_with_a_long_past():
    rows = user_days(0, 100).filter(~pl.col("label") | (pl.col("day") > pl.date(2024, 3, 5)))
    roles = {"group": "user", "time": "day", "extract": "history", "max_features": 3}
    fitted = ds.fit(rows, **roles, method="info-gain", model="boosted")
    busy = pl.col("files") * pl.when(pl.col("user") % 5 == 0).then(7).otherwise(1)
    site, later = (user_days(s, 8, extra=1).with_columns(busy).drop("label") for s in (1, 2))
    assert alerts(fitted, later) > 0.03
    assert alerts(ds.adapt(fitted, site, false_alarm_rate=0.02), later) < 0.03


def test_a_rate_is_not_refused_for_the_sake_of_a_past_that_the_site_lacks(with_history):
    site = user_days(1, 30).filter(~pl.col("label")).drop("label")
    assert ds.adapt(with_history, site, false_alarm_rate=0.0005).adaptation["estimated"]


def test_first_verdicts_without_the_sites_rows_are_told_what_is_missing(fitted):
    with pytest.raises(ds.InputError, match="give the site's rows too"):
        ds.adapt(fitted, verdicts=traffic(5, chat=2))


def test_an_update_keeps_the_adaptation_and_the_verdicts(fitted, own, tmp_path):
    dismissed, confirmed = traffic(30, scan=3), traffic(31, backup=3)
    verdicts = pl.concat([as_verdicts(dismissed, "benign"), as_verdicts(confirmed, "theft")])
    rows = traffic(32, web=1000, lookup=1500, scan=400, beacon=400, chat=200)
    rows = rows.with_columns(extra=pl.col("sent").sqrt())
    new = ds.update(ds.adapt(fitted, own, verdicts=verdicts), rows)
    assert not new.fit_result.kept_old
    new.save(tmp_path / "new.sieve")
    new = ds.load(tmp_path / "new.sieve")
    assert alerts(new, ordinary(33, 9000)) < 0.05  # most are near copies of the confirmed rows
    assert (alerts(new, dismissed), alerts(new, confirmed)) == (0, 1)
    assert set(new.score(traffic(34, chat=50))["predicted"]) == {"chat"}


def test_an_update_that_is_asked_for_other_features_says_that_it_is_not_adapted(adapted, caplog):
    rows = traffic(32, web=1000, lookup=1500, scan=400, beacon=400)
    new = ds.update(adapted, rows.with_columns(extra=pl.col("sent").sqrt()), require="extra")
    assert new.adaptation is None
    assert "lack 'extra'" in caplog.text
