"""Write synthetic activity logs in the layout of CERT r4.2, with ldap/ and answers/.

    python examples/make_insider_logs.py company/

A fifth of the staff turn insider and then leave. In scenario 1 they come in at night with a USB
drive and visit a leak site; in scenario 2 they browse job sites and copy far more than before.
"""

import argparse
import csv
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

START = datetime(2024, 1, 1)
DOMAIN = "example.com"
INCIDENT_DAYS = 10
HEADERS = {
    "logon": ["activity"],
    "device": ["activity"],
    "file": ["filename", "content"],
    "email": ["to", "cc", "bcc", "from", "size", "attachments", "content"],
    "http": ["url", "content"],
}
SITES = ("news.example", "wiki.example", "shop.example", "facebook.com", "linkedin.com")


@dataclass
class Person:
    user: str
    pc: str
    role: str
    usb_habit: int
    scenario: int = 0
    turns: int = 10**6  # the day the incident starts

    @property
    def email(self) -> str:
        return f"{self.user.lower()}@{DOMAIN}"


def usb_session(rng, hour: float) -> Iterator[tuple]:
    yield "device", hour, "Connect"
    for _ in range(rng.randint(0, 3)):
        ending = rng.choice(("doc", "pdf", "jpg", "zip"))
        yield "file", hour + 0.05, f"{rng.getrandbits(32):08X}.{ending}", "some words"
    yield "device", hour + 0.1, "Disconnect"


def ordinary_day(rng, person: Person) -> Iterator[tuple]:
    """Events as (log, hour, the log's own fields...)."""
    start, end = rng.gauss(8.2, 0.6), rng.gauss(17.2, 0.8)
    yield "logon", start, "Logon"
    for _ in range(rng.randint(0, person.usb_habit)):
        yield from usb_session(rng, rng.uniform(start, end))
    for _ in range(rng.randint(1, 4)):
        to = f"contact@{rng.choice((DOMAIN, DOMAIN, 'partner.example'))}"
        mail = (to, "", "", person.email, rng.randint(9_000, 60_000), rng.choice((0, 0, 0, 1, 2)))
        yield "email", rng.uniform(start, end), *mail, "some words"
    for site in rng.choices(SITES, (10, 10, 5, 3, 1), k=rng.randint(3, 10)):
        yield "http", rng.uniform(start, end), f"http://{site}/page.html", "some words"
    yield "logon", end, "Logoff"


def malicious_day(rng, person: Person) -> Iterator[tuple]:
    if person.scenario == 1:
        hour = rng.uniform(20, 23)
        yield "logon", hour, "Logon"
        yield from usb_session(rng, hour + 0.1)
        if rng.random() < 0.5:
            yield "http", hour + 0.3, "http://wikileaks.org/submit", "some words"
        yield "logon", hour + 0.5, "Logoff"
    else:
        for _ in range(rng.randint(1, 4)):
            yield "http", rng.uniform(9, 16), "http://www.indeed.com/search", "some words"
            yield from usb_session(rng, rng.uniform(9, 16))


def write_csv(path: Path, rows: Iterable[Iterable]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def write(folder: Path, n_users: int = 80, n_days: int = 180, seed: int = 0) -> None:
    rng = random.Random(seed)
    roles = ("Engineer", "Salesperson", "Administrator")
    staff = [
        Person(f"USR{n:04}", f"PC-{n:04}", rng.choice(roles), rng.choice((0, 0, 1, 3)))
        for n in range(n_users)
    ]
    insiders = rng.sample(staff, n_users // 5)
    for place, person in enumerate(insiders):
        person.scenario = 1 + place % 2
        person.turns = n_days // 5 + place * (n_days * 4 // 5 - INCIDENT_DAYS) // len(insiders)

    logs = {log: [] for log in HEADERS}
    answers = {person.user: [] for person in insiders}
    for number in range(n_days):
        day = START + timedelta(days=number)
        present = [person for person in staff if number < person.turns + INCIDENT_DAYS]
        if day.day == 1:
            rows = [(person.user, person.email, person.role) for person in present]
            name = f"{day - timedelta(days=1):%Y-%m}.csv"
            write_csv(folder / "ldap" / name, [("user_id", "email", "role"), *rows])
        for person in present if day.weekday() < 5 else []:
            events = [(False, event) for event in ordinary_day(rng, person)]
            if number >= person.turns:
                events += [(True, event) for event in malicious_day(rng, person)]
            for is_malicious, (log, hour, *fields) in events:
                time = f"{day + timedelta(hours=hour):%m/%d/%Y %H:%M:%S}"
                row = (f"{{{rng.getrandbits(64):016X}}}", time, person.user, person.pc, *fields)
                logs[log].append(row)
                if is_malicious:
                    answers[person.user].append((log, *row))

    for log, rows in logs.items():
        write_csv(folder / f"{log}.csv", [("id", "date", "user", "pc", *HEADERS[log]), *rows])
    index = [("dataset", "scenario", "details", "user", "start", "end")]
    for person in insiders:
        rows, name = answers[person.user], f"r4.2-{person.scenario}-{person.user}.csv"
        write_csv(folder / "answers" / f"r4.2-{person.scenario}" / name, rows)
        index.append(("4.2", person.scenario, name, person.user, rows[0][2], rows[-1][2]))
    write_csv(folder / "answers" / "insiders.csv", index)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--users", type=int, default=80)
    parser.add_argument("--days", type=int, default=180)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    write(given.folder, given.users, given.days, given.seed)
