import csv
from collections import Counter
from datetime import date, datetime
from zlib import crc32

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from driftsieve.errors import InputError
from driftsieve.extract import extract_insider
from driftsieve.io.table import read_table

LOGON = "id,date,user,pc,activity"  # CERT's layout, which has the month first
NOON = "2010-01-04 12:00:00"


def logon(day, user, pc="PC-1", clock="09:00:00"):
    return f"ID,{day}/2010 {clock},{user},{pc},Logon"


def test_counts_agree_with_a_plain_loop(generate, monkeypatch):
    monkeypatch.setattr("driftsieve.io.blocks.BLOCK_BYTES", 20_000)  # days span batches
    folder = generate("make_insider_logs", n_users=10, n_days=40)
    expected = Counter()
    for log in ("device", "email", "http"):
        for row in csv.DictReader((folder / f"{log}.csv").read_text().splitlines()):
            time = datetime.strptime(row["date"], "%m/%d/%Y %H:%M:%S")
            adds = {
                "usb_connects_after_hours": row.get("activity") == "Connect" and time.hour >= 19,
                "emails_external": "partner" in row.get("to", ""),
                "email_bytes": int(row.get("size", 0)),
                "web_visits": log == "http",
                "web_leak_sites": "wikileaks" in row.get("url", ""),
            }
            expected.update({(row["user"], time.date(), name): n for name, n in adds.items()})
    days = extract_insider(folder).select("user", "date", *adds).unpivot(index=["user", "date"])
    assert {row[:3]: row[3] for row in days.rows() if row[3]} == +expected


def test_command_labels_the_example_company(cli, generate):
    folder = generate("make_insider_logs", n_users=10, n_days=40)
    result = cli("extract", "insider", folder, "-o", folder / "days.csv", "--json").json
    assert result["answers"]["found_in_logs"] == result["answers"]["total"]
    assert (result["answers"]["users"], list(result["classes"])) == (2, ["1", "2", "benign"])


def test_own_pcs_are_judged_on_the_past_alone(put):
    rows = [logon("01/04", "a", "A"), logon("01/04", "b", "B"), logon("01/05", "a", "B")]
    rows += [logon("01/05", "a", "lab"), *(logon(f"01/0{day}", "a", "B") for day in (6, 7))]
    days = extract_insider(put("logon.csv", LOGON, *rows)).filter(user="a")
    assert days.select("other_pcs", "other_users_pcs").rows() == [(0, 0), (2, 1), (0, 0), (0, 0)]
    assert extract_insider(put("logon.csv", LOGON, *rows[:4])).head(2).equals(days.head(2))


def test_leaving_never_shows_in_the_roles(put, tmp_path):
    put("logon.csv", LOGON, *(logon(day, user) for day in ("01/04", "02/04") for user in "ab"))
    put("LDAP/2009-12.csv", "user_id,role", "a,Clerk", "b,Clerk")
    put("LDAP/2010-01.csv", "user_id,role", "a,Manager")
    assert extract_insider(tmp_path)["role"].to_list() == ["Clerk", "Manager", "Clerk", "Clerk"]
    undated = put("ldap.csv", "user_id,role", "a,Manager")
    assert "role" not in extract_insider([tmp_path / "logon.csv", undated]).columns


def test_sites_are_matched_on_the_host_alone(put):
    hits = ["https://WikiLeaks.org", "http://www.wikileaks.org:80/x", "wikileaks.org/x"]
    misses = [
        "http://notwikileaks.org/",
        "http://wikileaks.org.example/",
        "http://a.example/wikileaks.org",
    ]
    rows = [f"{NOON},{user},{url}" for user, urls in (("a", hits), ("b", misses)) for url in urls]
    assert extract_insider(put("http.csv", "date,user,url", *rows))["web_leak_sites"].to_list() == [
        3,
        0,
    ]


def test_a_category_may_list_tens_of_thousands_of_sites(put):
    hosts = [f"{crc32(bytes(number)):x}.example" for number in range(20_000)]
    rows = [f"{NOON},a,http://{host}/" for host in (hosts[1], hosts[-1], "other.example")]
    log, config = put("http.csv", "date,user,url", *rows), put("c.toml", f"sites.bad = {hosts}")
    assert extract_insider(log, config=config)["web_bad_sites"].to_list() == [2]


def test_later_releases_count_sent_mail_and_listed_attachments(put):
    log = put(
        "email.csv",
        "date,user,to,cc,bcc,from,activity,size,attachments",
        f"{NOON},a,x@corp.example;y@corp.example.org,z@Mail.Corp.example,w@b.example,a@corp.example,Send,10,p.doc(1);q.pdf(2)",
        f"{NOON},a,x@b.example,,,a@corp.example,View,99,r.doc(1)",
    )
    day = extract_insider(log).row(0, named=True)
    assert (day["emails_sent"], day["emails_received"], day["email_bytes"]) == (1, 1, 10)
    assert (day["email_external_recipients"], day["email_attachments"]) == (2, 2)


def test_a_config_maps_another_companys_export(put, tmp_path):
    times = ("2024-01-31T05:00:00Z", "2024-01-31T12:00:00Z", "2024-01-31T23:30:00Z")
    put("auth_1.csv", "When,Account,Event", *(f"{time},007,4624" for time in times))
    lines = ['work_hours = ["06:00", "18:00"]', 'time_zone = "Europe/Berlin"', "[logs.logon]"]
    lines += [
        'files = "auth_*.csv"',
        'columns = {date = "When", user = "Account", activity = "Event"}',
    ]
    with pytest.raises(InputError, match="activities are '4624'"):
        extract_insider(tmp_path, config=put("c.toml", *lines))
    days = extract_insider(tmp_path, config=put("c.toml", *lines, 'activities = {4624 = "logon"}'))
    assert days.select("user", "date", "logons", "logons_after_hours").rows() == [
        ("007", date(2024, 1, 31), 2, 0),
        ("007", date(2024, 2, 1), 1, 1),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hours = 3", "unknown field `hours`"),
        ('work_hours = ["7", "25:00"]', "work_hours"),
        ("[logs.htp]", "did you mean 'http'"),
        ('logs.logon.columns.pc = "Host"', "no column 'Host'"),
        ('time_zone = "Mars"', "no time zone"),
        ("= =", "c.toml.*line 1"),
        ('logs.logon.activities.4624 = "logn"', "c.toml: no logon activity 'logn'"),
        ('sites.rival = ["https://rival.example/"]', "c.toml.*sites"),
        ('domain = "a.example, b.example"', "c.toml.*domain"),
    ],
)
def test_a_bad_config_is_refused(put, line, message):
    with pytest.raises(InputError, match=message):
        extract_insider(put("logon.csv", LOGON, logon("01/04", "a")), config=put("c.toml", line))


def test_answers_that_match_nothing_are_an_error(cli, put, tmp_path):
    put("logon.csv", LOGON, logon("01/04", "a"))
    put("answers/r4.2-1-b.csv", f"logon,{logon('01/04', 'b')}")
    ran = cli("extract", "insider", tmp_path, "-o", tmp_path / "out.csv")
    assert (ran.status, "none of 1 answers matches" in ran.err) == (2, True)
    assert not (tmp_path / "out.csv").exists()


def test_answers_of_another_release_are_set_aside(put, tmp_path):
    put("logon.csv", LOGON, logon("01/04", "a"), logon("01/05", "a"))
    put("answers/r4.2-2/r4.2-2-a.csv", f"logon,{logon('01/04', 'a')}")
    put("answers/r5.2-1/r5.2-1-a.csv", f"logon,{logon('01/05', 'a', clock='23:00:00')}")
    assert extract_insider(tmp_path)["scenario"].to_list() == ["2", "benign"]


def test_a_numbered_incident_file_is_no_release(put, tmp_path):
    put("logon.csv", LOGON, logon("01/04", "a"), logon("01/05", "b"))
    put("answers/insider1.csv", f"logon,{logon('01/04', 'a')}")
    put("answers/insider2.csv", f"logon,{logon('01/05', 'b')}")
    assert extract_insider(tmp_path)["scenario"].to_list() == ["insider"] * 2


def test_without_incident_files_spans_are_labelled(put):
    log = put("logon.csv", LOGON, *(logon(f"01/0{day}", "a") for day in (4, 5, 6)))
    cases = put("cases.csv", "user,start,end,scenario", "a,2010-01-05,2010-01-09,theft")
    assert extract_insider(log, answers=cases)["scenario"].to_list() == ["benign", "theft", "theft"]


def test_cert_logons_and_answers_give_the_published_user_days(real_data):
    columns = ["user", "logons", "logons_after_hours", "logoffs", "distinct_pcs", "scenario"]
    published = read_table(real_data / "insider/user_days.csv.xz").select(columns)
    expected = published.with_columns(pl.col("scenario").cast(str).replace("0", "benign"))
    assert_frame_equal(extract_insider(real_data / "insider").select(columns), expected)


@pytest.mark.parametrize("release", ["r4.2", "r5.2", "r6.2"])
def test_every_cert_release_is_read(real_data, release):
    days = extract_insider(real_data / "insider/samples" / release)
    assert (days["logons"] + days["logoffs"]).sum() == 500
    assert days["files"].sum() == days["web_visits"].sum() == 500


@pytest.mark.parametrize("time", ["2024-03-04T16:30:00-08:00", "Mon Mar 4 4:30 PM -0800 2024"])
def test_times_count_as_written_unless_a_zone_is_given(put, time):
    log = put("logon.csv", "date,user", f"{time},a")
    columns = ["date", "logons_after_hours"]
    assert extract_insider(log).select(columns).row(0) == (date(2024, 3, 4), 0)
    in_berlin = extract_insider(log, config=put("c.toml", 'time_zone = "Europe/Berlin"'))
    assert in_berlin.select(columns).row(0) == (date(2024, 3, 5), 1)


def test_a_doubtful_date_is_refused_unless_another_log_or_the_config_settles_it(put, tmp_path):
    put("logon.csv", "date,user", "01/03/2024 09:00:00,a")
    with pytest.raises(InputError, match=r"logon\.csv: .* month first.*set `date_order`"):
        extract_insider(tmp_path)
    days = extract_insider(tmp_path, config=put("c.toml", 'date_order = "mdy"'))
    assert days["date"].to_list() == [date(2024, 1, 3)]
    put("device.csv", "date,user", "13/03/2024 09:00:00,a")
    assert extract_insider(tmp_path)["date"].to_list() == [date(2024, 3, 1), date(2024, 3, 13)]


def test_letter_case_makes_no_second_user_or_pc(put, tmp_path):
    rows = [
        logon("01/04", "ann", "pc1"),
        logon("01/05", "ANN", "PC1"),
        logon("01/05", "Ann", "pc1"),
    ]
    put("logon.csv", LOGON, *rows, logon("01/05", "BOB"))
    put("ldap/2009-12.csv", "user_id,role", "aNN,Clerk")
    put("answers/case.csv", f"logon,{logon('01/05', 'anN')}")
    days = extract_insider(tmp_path).select("user", "role", "logons", "other_pcs", "scenario")
    assert days.rows() == [
        ("BOB", None, 1, 0, "benign"),
        ("ann", "Clerk", 1, 0, "benign"),
        ("ann", "Clerk", 2, 0, "insider"),
    ]


def test_an_activity_is_counted_or_named(put, caplog):
    rows = (f"{NOON},a,{activity}" for activity in ("Login", "Log off", "Unlock", "Unlock"))
    days = extract_insider(put("logon.csv", "date,user,activity", *rows))
    assert days.select("logons", "logoffs").row(0) == (1, 1)
    assert "2 events have the unknown activities 'unlock'" in caplog.text
    with pytest.raises(InputError, match="activities are 'outbound'"):
        extract_insider(put("email.csv", "date,user,to,activity", f"{NOON},a,b@c.example,Outbound"))


def test_a_time_zone_does_not_move_the_days_of_a_span(put):
    log = put("logon.csv", "date,user", "2024-03-04 20:00,a", "2024-03-05 20:00,a")
    cases = put("cases.csv", "user,start,end", "a,2024-03-05,2024-03-05")
    days = extract_insider(log, answers=cases, config=put("c.toml", 'time_zone = "America/Denver"'))
    assert days["scenario"].to_list() == ["benign", "insider"]


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("answers.csv", ["user,start,end", "a,2010-01-04,"], "line 2: the end is missing"),
        ("answers.csv", ["user,start,end", "a,2010-01-04,N/A"], "line 2: 'N/A' is not a date"),
        ("answers.csv", ["user,start,end", "a,2010-01-04,2010-01-03"], "line 2: the span ends"),
        ("answers.csv", [f"logon,1,{NOON},a", "", "logon,2,soon,a"], "line 3: 'soon' is not"),
        ("answers.csv", [f"logon,1,{NOON},a", f"logon,2,{NOON}"], "line 2: the row does not"),
        ("ldap.csv", ["user_id,role", "a,Clerk", "a,Clerk", "A,Cook"], "line 4: 'A' has another"),
    ],
)
def test_bad_answers_and_directories_are_refused_with_their_line(put, name, lines, message):
    log = put("logon.csv", LOGON, logon("01/04", "a"))
    with pytest.raises(InputError, match=f"{name}, {message}"):
        extract_insider([log, put(name, *lines)])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_config_and_answers_may_be_saved_by_windows(put, tmp_path, encoding):
    put("logon.csv", "date,Kürzel", f"{NOON},Müller", f"{NOON},Möller")
    (tmp_path / "answers.csv").write_text(f"logon,1,{NOON},Müller\r\n", encoding)
    (tmp_path / "c.toml").write_text('logs.logon.columns.user = "Kürzel"\r\n', encoding)
    days = extract_insider(tmp_path, config=tmp_path / "c.toml")
    assert days.select("user", "scenario").rows() == [("Möller", "benign"), ("Müller", "insider")]
