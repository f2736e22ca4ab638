"""A synthetic Zeek log of a small office. Outside addresses are those reserved for examples."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from random import Random

START = datetime(2024, 3, 4, tzinfo=UTC).timestamp()
HOUR, DAY = 3600, 86_400
FIELDS = {
    "ts": "time", "uid": "string", "id.orig_h": "addr", "id.orig_p": "port", "id.resp_h": "addr",
    "id.resp_p": "port", "proto": "enum", "service": "string", "duration": "interval",
    "orig_bytes": "count", "resp_bytes": "count", "conn_state": "string", "history": "string",
    "orig_pkts": "count", "orig_ip_bytes": "count", "resp_pkts": "count", "resp_ip_bytes": "count",
}  # fmt: skip


def flow(
    rng: Random,
    time: float,
    source: str,
    destination: str,
    port: int,
    sent: int,
    received: int,
    state: str = "SF",
) -> tuple:
    """The cells of one record, in the order of `FIELDS`."""
    service = {53: "dns", 80: "http", 443: "ssl"}.get(port, "-")
    ends = (source, rng.randrange(32768, 61000), destination, port, "udp" if port == 53 else "tcp")
    start = (f"{time:.6f}", f"C{rng.getrandbits(64):016x}", *ends)
    if state != "SF":
        refused = int(state == "REJ")
        return (*start, *"----", state, "Sr" if refused else "S", 1, 60, refused, 40 * refused)
    out, back = (size // 1200 + (1 if port == 53 else 4) for size in (sent, received))
    packets = (out, sent + 40 * out, back, received + 40 * back)
    history = "Dd" if port == 53 else "ShADadFf"
    return (
        *start,
        service,
        f"{rng.lognormvariate(-1, 1):.6f}",
        sent,
        received,
        state,
        history,
        *packets,
    )


def browsing(rng: Random, day: float, host: str) -> Iterator[tuple]:
    for _ in range(3):
        time = day + rng.uniform(8, 18) * HOUR
        for _ in range(rng.randint(4, 20)):
            time += rng.expovariate(1 / 10)
            port = rng.choices((53, 80, 443), (3, 1, 6))[0]
            server = "10.0.0.2" if port == 53 else f"198.51.100.{rng.randint(1, 60)}"
            sizes = (4, 5) if port == 53 else (6.5, 9)
            sent, received = (int(rng.lognormvariate(size, size / 6)) for size in sizes)
            state = rng.choices(("SF", "S0", "REJ"), (96, 3, 1))[0]
            yield flow(rng, time, host, server, port, sent, received, state)


def beaconing(rng: Random, start: float, host: str, server: str) -> Iterator[tuple]:
    for beat in range(100):
        time = start + 30 * beat + rng.uniform(0, 2)
        yield flow(rng, time, host, server, 443, rng.randint(280, 340), rng.randint(90, 700))


def scanning(rng: Random, start: float, host: str) -> Iterator[tuple]:
    for _ in range(80):
        time, target = start + rng.uniform(0, 600), f"10.0.2.{rng.randint(1, 254)}"
        port, state = rng.choice((22, 23, 445, 3389)), rng.choice(("S0", "REJ"))
        yield flow(rng, time, host, target, port, 0, 0, state)


def polling(rng: Random, day: float, host: str) -> Iterator[tuple]:
    """A harmless backup agent, which contacts its server as regularly as a beacon."""
    start = day + rng.uniform(0, 23) * HOUR
    for minute in range(30):
        time = start + 60 * minute + rng.uniform(0, 2)
        yield flow(
            rng, time, host, "192.0.2.10", 443, rng.randint(2000, 2400), rng.randint(90, 700)
        )


def spelled(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}"


def write(
    folder: Path,
    n_days: int = 14,
    seed: int = 0,
    first_day: int = 0,
    is_quiet: bool = False,
    n_agents: int = 0,
) -> None:
    """Write `conn.log`, and the `rules.csv` that labels its incidents.

    Every day one host beacons, one scans, and one is in doubt; with `is_quiet`, only on the last
    day. `n_agents` hosts also run a backup agent.
    """
    rng = Random(seed + first_day)
    hosts = [f"10.0.1.{number}" for number in range(10, 40)]
    flows, rules = [], ["address,port,start,end,class", "203.0.113.0/25,443,,,c2"]
    for day in (START + number * DAY for number in range(first_day, first_day + n_days)):
        infected, scanner, doubtful = rng.sample(hosts, 3)
        night = day + rng.randint(1, 5) * HOUR
        flows += [each for host in hosts for each in browsing(rng, day, host)]
        flows += [each for host in hosts[:n_agents] for each in polling(rng, day, host)]
        if is_quiet and day < START + (first_day + n_days - 1) * DAY:
            continue
        server = f"203.0.113.{rng.randint(1, 126)}"
        flows += beaconing(rng, day + rng.uniform(0, 22) * HOUR, infected, server)
        flows += scanning(rng, night, scanner)
        rules.append(f"{scanner},,{spelled(night)},{spelled(night + 600)},scan")
        rules.append(f"{doubtful},,{spelled(day + 8 * HOUR)},{spelled(day + 19 * HOUR)},unknown")
    header = [
        "#separator \\x09",
        "#set_separator\t,",
        "#empty_field\t(empty)",
        "#unset_field\t-",
        "#path\tconn",
        "\t".join(("#fields", *FIELDS)),
        "\t".join(("#types", *FIELDS.values())),
    ]
    lines = ["\t".join(map(str, row)) for row in sorted(flows)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "conn.log").write_text("\n".join([*header, *lines, ""]))
    (folder / "rules.csv").write_text("\n".join([*rules, ""]))
