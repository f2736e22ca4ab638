"""FeSA, on MLRan and on EldeRan."""

import lzma
from functools import partial

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedKFold

import driftsieve as ds
from benchmarks.inputs.public import data_folder, elderan, read
from benchmarks.papers.common import (
    claim,
    compare,
    grid,
    kept,
    prose,
    split,
)

# The features, then detection/false alarms in percent: within each period, and a period later.
FESA_TABLES_3_AND_4 = {
    "fesa": "32 96.3/5.8 96.7/5.8 96.3/5.9 93.2/7.4 100/3.4 93.5/3.4",
    "evolutionary": "110 95.7/4.4 95.3/5.2 94.7/5.4 86.7/1.4 100/5.5 90.3/1.4",
    "genetic-search": "106 93.2/6.2 95.3/5.2 91.5/6.5 73.5/4.4 100/1.4 87.1/1.4",
    "best-first": "20 92.0/6.7 90.1/8.0 91.5/7.0 77.4/2.7 97.8/2.2 87.1/11.9",
    "greedy": "20 90.4/4.4 90.1/8.0 91.5/7.7 79.2/2.4 100/2.4 87.1/3.1",
    "harmony": "33 93.0/5.9 93.0/5.9 95.0/5.5 83.0/1.4 54.0/1.4 83.9/1.7",
}
FESA_TABLES_5_AND_6 = {
    "fesa": "16 99.3/5.1 97.5/8.4 97.1/12.8 96.6/11.0 91.4/16.0",
    "evolutionary": "160 95.5/9.6 92.4/6.2 96.2/9.5 87.1/7.0 86.6/9.4",
    "genetic-search": "106 92.2/5.6 89.0/9.5 95.1/13.6 89.8/5.3 81.3/10.9",
    "best-first": "258 98.0/6.9 83.9/13.2 94.7/16.1 95.8/8.5 57.4/21.1",
    "greedy": "14 98.0/6.9 84.7/13.5 94.7/16.1 95.8/8.5 59.3/19.4",
    "harmony": "36 81.0/12.7 95.8/11.1 94.3/14.4 94.1/9.8 89.5/15.8",
}


def fesa_trial(table, year, periods, later, size, seed):
    """By method: the features, and [detection, false alarms] in each of `periods`, then `later`.

    A period is a first and last year. Each of `later` is scored after training on one of `periods`.
    """
    rows = [np.flatnonzero((year >= first) & (year <= last)) for first, last in periods + later]
    labels, dealer = table["label"].to_numpy(), StratifiedKFold(3, shuffle=True, random_state=seed)
    trials = [
        [(own[train], own[test]) for train, test in dealer.split(own, labels[own])]
        for own in rows[: len(periods)]
    ] + [[(rows[place], test)] for place, test in enumerate(rows[len(periods) :])]
    by_forest = {"model": "forest", "n_trees": 10}
    methods = {
        "fesa": ds.FeSASelector(max_features=size, n_trees=20),
        "evolutionary": ds.WrapperSelector(search="evolutionary", **by_forest),
        "genetic-search": ds.WrapperSelector(search="genetic-search", **by_forest),
        **{name: ds.WrapperSelector(search=name) for name in ("best-first", "greedy", "harmony")},
    }
    # The paper has no audit, so the flags that name a machine stay. Of repeats, the first does.
    distinct = {flag.to_numpy().tobytes(): flag.name for flag in table.drop("label")[:, ::-1]}
    folds = [fold for trial in trials for fold in trial]
    use = list(distinct.values())
    found = compare(table, methods, folds=folds, use=use, model="forest", seed=seed)
    starts = np.cumsum([len(trial) for trial in trials])[:-1]

    def rates(name):
        figures = [run.figures for run in found.runs if run.method == name]
        by_fold = [[each["detection_rate"], each["false_alarm_rate"]] for each in figures]
        return [(100 * part.mean(axis=0)).tolist() for part in np.split(np.array(by_fold), starts)]

    return {name: (found[name].n_features, rates(name)) for name in [*methods, "all"]}


def fesa_trials(name, *protocol):
    return [kept(f"{name}-{seed}", partial(fesa_trial, *protocol, seed)) for seed in range(3)]


def fesa_results(paper, trials, periods, later, in_drop, than):
    """The table and the claims. The drop is a mean over the places `in_drop` of `later`.

    `than` is how many baselines the paper says drop further than FeSA: "all" or "most".
    """

    def years(first, last):
        return f"{first}" if first == last else f"{first}-{last % 100}"

    def drop(rates):
        return np.mean([rates[place][0] - rates[len(periods) + place][0] for place in in_drop])

    def row(name, n_features, rates):
        cells = [f"{detection:.1f} / {alarms:.1f}" for detection, alarms in rates]
        return [name, f"{float(n_features):.0f}", *cells, f"{drop(rates):+.1f}"]

    ours = {
        name: [np.mean([trial[name][part] for trial in trials], axis=0) for part in (0, 1)]
        for name in trials[0]
    }
    rows = []
    for name, measured in ours.items():
        if name in paper:
            size, *cells = paper[name].split()
            rates = [list(map(float, cell.split("/"))) for cell in cells]
            rows.append(row(f"`{name}`, paper", size, rates))
        rows.append(row(f"`{name}`, ours", *measured))
    header = [f"within {years(*each)}" for each in periods] + [
        f"on {years(*each)}" for each in later
    ]
    detection = np.array([ours[name][1] for name in paper])[:, len(periods) :, 0]
    n_best = int((detection[0] >= detection.max(axis=0)).sum())
    drops = {name: drop(ours[name][1]) for name in paper}
    by_seed = [drop(trial["fesa"][1]) for trial in trials]
    n_further, n_baselines = sum(each > drops["fesa"] for each in drops.values()), len(paper) - 1
    return [
        grid(["method", "features", *header, "drop"], rows),
        claim(
            "no baseline detects more later ransomware than FeSA",
            {len(later): True, 0: False}.get(n_best),
            f"FeSA is first, alone or not, in {n_best} of {len(later)} periods",
        ),
        claim(
            f"{than} baselines lose more detection over time than FeSA",
            n_further == n_baselines if than == "all" else n_further > n_baselines / 2,
            f"""{n_further} of the {n_baselines} do. FeSA's own drop runs from {min(by_seed):+.1f}
            to {max(by_seed):+.1f} by seed""",
        ),
    ]


def fesa():
    table = read("malware/mlran/mlran_dated.csv.xz")
    year = table["first_seen"].cast(pl.String).str.head(4).cast(int).to_numpy()
    table = table.drop("sample_id", "first_seen", "family")
    periods = [(2013, 2015), (2013, 2017), (2013, 2018)]
    later = [(2016, 2017), (2018, 2018), (2019, 2019)]
    ours = fesa_trials("fesa", table, year, periods, later, 32)
    train, held_out = split(table.filter((year >= 2013) & (year <= 2015)), "label", 0)
    gain = ds.InfoGainSelector().fit(train.drop("label"), train["label"]).scores_.max()
    detector = ds.fit(train, method="all", model="forest")
    before, after = (
        detector.score(rows.filter(label="ransomware"))["credibility"].mean()
        for rows in (held_out, table.filter((year >= 2016) & (year <= 2017)))
    )
    return [
        prose("""Fernando and Komninos, "FeSA: Feature Selection Architecture for Ransomware
        Detection Under Concept Drift", doi:10.1016/j.cose.2022.102659, Tables 3 and 4 and Figure 2.
        Cells are a forest's detection/false alarms, in percent. "Within" is cross-validation in a
        period. "On" is the next period, after training on the earlier one. "Drop" is the mean loss
        of detection between the two, in points; like the paper, it leaves out 2018."""),
        *fesa_results(FESA_TABLES_3_AND_4, ours, periods, later, in_drop=(0, 2), than="all"),
        prose(f"""**What differs.** The data is MLRan (Onwuegbuche, Adelodun, Jurcut and Pasquale,
        arXiv:2505.18613), whose 483 flags are not all API calls and were preselected with later
        years' labels, which understates drift. From 2013-15 to 2016-17 the mean credibility of
        verdicts on ransomware goes from {before:.2f} to {after:.2f}; in the paper, from 0.90 to
        0.74. FeSA pins features from 0.5 bits of gain; the best of 2013-15 has {gain:.2f}."""),
        prose("""Ours are means of three seeds. A later period has only 100 to 200 ransomware
        samples. "Within" has three folds, not ten, and selection is redone in each. To
        save time, forests that judge subsets have 20 trees in FeSA and 10 in the two genetic
        baselines. Judging the other three by CFS merit is our choice. The paper's drops are
        computed from its tables."""),
    ]


def dated_elderan():
    """EldeRan's flags of API calls and dropped files, and a year for each row."""
    folder = data_folder() / "malware"
    with lzma.open(folder / "elderan/VariableNames.txt.xz", "rt", encoding="utf-8") as lines:
        names = [line.strip().partition(";")[2] for line in lines]
    flags = [place for place, name in enumerate(names) if name.startswith(("API:", "DROP:"))]
    cells = elderan([0, 1, *flags])
    hashes = dict(pl.read_csv(folder / "elderan/IDS.txt", separator=";")["ID", "MD5"].rows())
    known = read("malware/mlran/mlran_dataset_metadata.csv.xz")
    first_seen = dict(known["md5", "first_submission_date_year"].rows())
    year = np.array([int(first_seen.get(hashes[each], 0)) for each in cells[:, 0]])
    is_benign = cells[:, 1] == 0
    year[is_benign] = np.random.default_rng(0).integers(2013, 2016, is_benign.sum())
    table = pl.from_numpy(cells[:, 2:], [f"flag {place}" for place in flags], orient="row")
    return table.with_columns(label=np.where(is_benign, "goodware", "ransomware")), year


def fesa_elderan():
    table, year = dated_elderan()
    periods = [(2012, 2013), (2014, 2014), (2015, 2015)]
    ours = fesa_trials("fesa-elderan", table, year, periods, periods[1:], 16)
    is_used = (table["label"] == "ransomware").to_numpy() & (year >= 2012) & (year <= 2015)
    return [
        prose("""Tables 5 and 6, on the paper's own second data set (Sgandurra, Muñoz-González,
        Mohsen and Lupu, arXiv:1609.03020): its flags of API calls and dropped files."""),
        *fesa_results(FESA_TABLES_5_AND_6, ours, periods, periods[1:], in_drop=(0, 1), than="most"),
        prose(f"""**What differs.** EldeRan has no dates, and the paper does not say where it took
        them from. We use the {is_used.sum()} ransomware samples that MLRan dates to these years,
        and deal the goodware to the periods at random. Settings are as above. Table 7 is not
        reproduced, since we lack its network data (Berrueta and colleagues,
        doi:10.1109/ACCESS.2020.2984187). There FeSA detects 85.1% of unseen strains, behind greedy
        search's 87.7%."""),
    ]
