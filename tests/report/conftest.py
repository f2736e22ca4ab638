from html.parser import HTMLParser

import polars as pl
import pytest

import driftsieve as ds


class Page(HTMLParser):
    """The elements of some HTML, the text that it shows, and the cells of its table rows."""

    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self.rows, self._texts, self._open = html, [], [], [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
        if tag in ("td", "th", "style"):
            self._open = tag

    def handle_endtag(self, tag):
        if tag == self._open:
            self._open = None

    def handle_data(self, data):
        if self._open != "style":
            self._texts.append(data)
        if self._open in ("td", "th"):
            self.rows[-1][-1] += data.strip("\n")

    @property
    def text(self):
        return " ".join("".join(self._texts).split())

    @property
    def charts(self):
        return [each["aria-label"] for _, each in self.elements if "aria-label" in each]


@pytest.fixture
def parse():
    return Page


@pytest.fixture
def page_of(tmp_path):
    def write(result):
        ds.write_report(result, tmp_path / "report.html")
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return write


@pytest.fixture(scope="session")
def halves():
    table = ds.make_drifting(8000, n_noise=4, attacks=("worm", "ransomware"))
    return table[:4000], table[4000:]


@pytest.fixture(scope="session")
def detector(halves):
    return ds.fit(halves[0], time="seen", model="linear", false_alarm_rate=0.01, jobs=1)


@pytest.fixture(scope="session")
def hostile_text():
    return [
        "<script>document.title='ran'</script>",
        '"><img src=x onerror=alert(1)>',
        "</style></svg></table><iframe src=x>",
        "{{ 7 * 7 }} %s {0} $x$ &amp;",
        "\x1b[31mgpj\u202eexe\x00",
    ]


@pytest.fixture(scope="session")
def hostile_results(hostile_text):
    """Every kind of result, from a table in which each name and text value is hostile."""
    first, *others = hostile_text
    table = ds.make_drifting(3000, n_stable=3, n_fading=2, n_redundant=0, n_noise=0, attacks=others)
    table = table.with_columns(
        pl.when(pl.col("seen").dt.year() > 2021)
        .then(pl.lit(first))
        .otherwise("stable_1")
        .alias("stable_1"),
        pl.col("label").replace("benign", first),
        who=pl.format("{}" + "{}", pl.lit(first), pl.int_range(3000) % 50),
        constant=pl.lit(1),
    )
    names = [first + "time", *hostile_text, first + "label", first + "who", first + "constant"]
    table.columns = names
    roles = {"label": names[6], "time": names[0], "group": names[7], "benign": first}
    quick = roles | {"model": "linear", "jobs": 1}
    detector = ds.fit(table[:1500], require=hostile_text, **quick)
    return {
        "fit": detector,
        "update": ds.update(detector, table),
        "evaluate": ds.evaluate(detector, table[1500:]),
        "drift": ds.drift(detector, table[1500:]),
        "compare": ds.compare(table, {first: "info-gain"}, folds=2, max_features=4, **quick),
        "select": ds.select(table, **quick),
        "audit": ds.audit(table, **roles),
    }
