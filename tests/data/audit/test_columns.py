import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.data.audit import audit_columns

N = 2000
IS_ATTACK = np.random.default_rng(0).random(N) < 0.3


def findings_of(columns, is_attack=IS_ATTACK, n_fillers=0):
    noise = np.random.default_rng(1).integers(0, 2, (n_fillers, len(is_attack)), dtype=np.int8)
    fillers = [pl.Series(f"f{place}", values) for place, values in enumerate(noise)]
    planted = [pl.Series(name, values) for name, values in columns.items()]
    table = pl.DataFrame(fillers[::2] + planted + fillers[1::2])
    return {each.column: each for each in audit_columns(table, table.columns, is_attack)}


def leaks(rng):
    """Name, which the audit never sees: the kind of finding, and the values."""
    seconds = 1_700_000_000 + rng.integers(0, 10**7, N)
    families = np.where(IS_ATTACK, rng.choice(["zeus", "emotet", "locky"], N), "none")
    mislabelled = IS_ATTACK ^ (rng.random(N) < 0.02)
    hosts = np.where(rng.random(N) < 0.5, 0xC0A80000, 0x0A000000) + rng.integers(0, 99, N)
    is_named = IS_ATTACK & (rng.random(N) < 0.7)
    is_flagged = rng.random(N) < np.where(IS_ATTACK, 0.5, 0.1)
    captures = np.concatenate([np.arange(size) for size in (N // 2, N // 5, 3 * N // 10)])
    climbs = [np.sort(rng.choice(10**6, N // 4, replace=False)) for _ in range(4)]

    def drawn(form, n_values=30):
        return rng.choice([form.format(each) for each in range(n_values)], N)

    return {
        "shuffled counters of three captures": ("id", rng.permutation(captures)),
        "counters of sampled files": ("id", np.concatenate(climbs)),
        "short hashes": ("id", rng.choice([rng.bytes(6).hex() for _ in range(50)], N)),
        "masked ipv4": ("address", drawn("192.168.{}.xxx")),
        "defanged ipv4": ("address", drawn("10[.]0[.]0[.]{}")),
        "renumbered networks": ("address", drawn("10{0:03}_{0}")),
        "cloud host names": ("address", drawn("ip-10-0-0-{}.ec2.internal")),
        "ipv4 in hexadecimal": ("address", [f"0x{each:08X}" for each in hosts]),
        "ipv4 as a signed number": ("address", hosts.astype(np.int32)),
        "ipv4 with bytes swapped": ("address", hosts.astype(np.uint32).byteswap()),
        "ipv4 inside and outside": (
            "address",
            np.where(IS_ATTACK, rng.integers(1 << 24, 1 << 31, N) // 10**7 * 10**7, hosts),
        ),
        "sids": ("entity", drawn("S-1-5-21-11-22-33-100{}", 5)),
        "volumes": ("entity", drawn("Volume{{0000000{}-1111-2222-3333-444455556666}}", 5)),
        "capture files": ("setting", drawn("day{}.pcap", 5)),
        "interfaces": ("setting", drawn("eth{}", 2)),
        "a scanner's verdicts": ("label", np.where(is_flagged, "Suspicious", "Clean")),
        "a blocker's verdicts": ("label", np.where(is_flagged, "drop", "pass")),
        "rule names": ("label", np.where(is_flagged, drawn("ET SCAN Probe {}", 5), "-")),
        "detection names": ("label", np.where(is_flagged, drawn("Trojan.Win32.A{}", 5), "-")),
        "counts of scanners": ("label", np.where(is_flagged, drawn("3{}/70", 9), "0/70")),
        "pseudonyms": ("address", drawn("host_{}")),
        "families of most attacks": ("label", np.where(is_named, families, "none")),
        "counter": ("id", np.arange(N)),
        "counter per file": ("id", np.arange(N) % (N // 2)),
        "shuffled serials": ("id", rng.permutation(3 * N)[:N] + 10_000 * IS_ATTACK),
        "random ids": ("id", rng.integers(0, 2**52, N) + 2**54),
        "text ids": ("id", [f"C{each:x}" for each in rng.integers(0, 2**60, N)]),
        "repeated hashes": ("id", rng.choice([rng.bytes(16).hex() for _ in range(50)], N)),
        "clock from zero": ("id", np.cumsum(rng.exponential(size=N))),
        "ipv4": ("address", [f"10.0.{each % 3}.{each}" for each in rng.integers(0, 40, N)]),
        "ipv6": ("address", [f"fe80::{each:x}" for each in rng.integers(0, 40, N)]),
        "mac": ("address", [f"00:1b:44:11:3a:{each:02x}" for each in rng.integers(0, 40, N)]),
        "ipv4 as a number": ("address", 0xC0A80000 + rng.integers(0, 500, N)),
        "public ipv4 as a number": ("address", rng.integers(1 << 24, 3_700_000_000, N)),
        "linux ports": ("port", rng.integers(32_768, 61_000, N)),
        "any free port": ("port", rng.integers(1024, 65_536, N)),
        "epoch": ("time", seconds),
        "epoch with gaps": ("time", seconds * 1000 * (rng.random(N) < 0.8)),
        "dates": ("time", seconds.astype("datetime64[s]").astype("datetime64[ms]")),
        "written dates": ("time", seconds.astype("datetime64[s]").astype(str)),
        "users in blocks": ("entity", [f"name {row // 40}" for row in range(N)]),
        "label as 0 and 1": ("label", IS_ATTACK.astype(int)),
        "families": ("label", families),
        "family codes": ("label", IS_ATTACK * rng.integers(1, 12, N)),
        "filled for attacks": ("label", np.where(IS_ATTACK, rng.random(N), np.nan)),
        "older labels": ("label", np.where(mislabelled, "scan", "Benign")),
        "constant": ("constant", np.full(N, 7)),
        "empty": ("constant", np.full(N, np.nan)),
    }


@pytest.mark.parametrize("n_fillers", [0, 400])
@pytest.mark.parametrize("leak", leaks(np.random.default_rng(0)))
def test_a_leak_is_left_out_on_its_values_alone(leak, n_fillers):
    kind, values = leaks(np.random.default_rng(2))[leak]
    found = findings_of({"x": values}, n_fillers=n_fillers)
    assert {name: (each.kind, each.leaves_out) for name, each in found.items()} == {
        "x": (kind, True)
    }


@given(st.integers(0, 2**32 - 1))
def test_honest_features_stay(seed):
    rng = np.random.default_rng(seed)
    honest = {
        "a": rng.normal(size=N) + IS_ATTACK,
        "b": rng.choice(10**7, N, replace=False),
        "c": rng.lognormal(8, 3, N).astype(int),
        "d": rng.integers(0, 2**32, N),
        "e": rng.integers(0, 65_536, N),
        "f": rng.choice([f"service {each}" for each in range(300)], N),
        "g": rng.poisson(2 + 3 * IS_ATTACK),
        "h": np.arange(N) % 24,
        "i": [f"Mozilla/5.0 Chrome/{each}.0.0.0" for each in rng.integers(100, 120, N)],
        "j": rng.integers(0, 500, N),
        "k": rng.permutation(N) % 365,
        "l": rng.choice([f"0x{each:08x}" for each in range(64)], N),
        "m": rng.choice(["0xC000006D", "0xC0000064", "0xC0000234"], N),
        "o": rng.choice(["allow", "deny"], N),
        "p": rng.integers(-(2**31), 2**31, N),
        "q": np.where(IS_ATTACK & (rng.random(N) < 0.2), rng.choice(list("abc"), N), "-"),
        "Machine": rng.choice([0x14C, 0x8664, 0x1C0], N),
        "ImageBase": np.where(rng.random(N) < 0.7, 1 << 22, rng.integers(256, 2**15, N) << 16),
        "exit": np.where(IS_ATTACK & (rng.random(N) < 0.1), "crash", "normal"),
        "base_address": rng.integers(4, 40, N) << 22,
        "blocked": rng.integers(0, 2, N),
        "distinct_dst_ip": rng.poisson(9, N),
        "is_new_src_ip": rng.integers(0, 2, N),
        "bytes_per_flow_id": rng.poisson(9, N),
        "tcp.seq": rng.geometric(0.3, N) ** 3,
        "rule_id": rng.integers(0, 300, N),
        "address_family": rng.choice(["inet", "inet6"], N),
        "debugger_detected": IS_ATTACK & (rng.random(N) < 0.3),
        "sent_bytes": rng.permutation(N),
        "event_id": rng.choice([4624, 4625, 4634], N),
        "response_time": rng.exponential(size=N),
        "ct_dst_sport_ltm": rng.poisson(3, N),
        "STRING:family": rng.integers(0, 2, N),
    }
    assert not [name for name, each in findings_of(honest).items() if each.leaves_out]


@pytest.mark.parametrize("n_fillers", [0, 400])
def test_a_nearly_perfect_feature_is_flagged_and_kept(n_fillers):
    rng = np.random.default_rng(3)
    strong = {
        "apart": rng.normal(size=N) + 20 * IS_ATTACK,
        "between": rng.normal(size=N) + ~IS_ATTACK * rng.choice([-9, 9], N),
        "almost": IS_ATTACK ^ (rng.random(N) < 0.005),
        "api:CryptEncrypt": IS_ATTACK * rng.integers(1, 9, N),
    }
    found = findings_of(
        strong | {"weaker": rng.normal(size=N) + 2 * IS_ATTACK}, IS_ATTACK, n_fillers
    )
    assert {name: (each.kind, each.leaves_out) for name, each in found.items()} == dict.fromkeys(
        strong, ("near-perfect", False)
    )


@pytest.mark.parametrize(
    "name", ["difficulty", "flow.alerted", "Attack Cat", "previous_label", "id.orig_p", "user_id"]
)
def test_a_name_is_enough_where_values_cannot_tell(name):
    values = np.random.default_rng(4).integers(0, 5, N)
    assert findings_of({name: values}, n_fillers=400)[name].leaves_out


@pytest.mark.parametrize("n_fillers", [0, 400])
def test_a_name_counts_where_the_values_agree(n_fillers):
    rng = np.random.default_rng(8)
    spelled = {
        "address": "Src_IP dstip saddr IPV4_DST_ADDR ip.src sourceIPAddress client_mac dst_ip_enc",
        "id": "Flow_ID sessionId tcp.stream_id DNS_QUERY_ID seq SeqNum frame.number No. level_0",
        "label": "IDS_detection vt_positives av_label snort_alert y_pred edr_verdict AVClass",
        "setting": "sensor_id in_iface vlan sampling_rate",
    }
    kinds = {name: kind for kind, each in spelled.items() for name in each.split()}
    kinds |= {"snort_sid": "label", "fw_action": "label", "anon_src": "address"}
    columns = {name: rng.integers(0, 150, N) for name in kinds}
    columns["scaled_src_ip"], kinds["scaled_src_ip"] = rng.integers(0, 9, N) / 9, "address"
    columns["was_blocked"], kinds["was_blocked"] = rng.random(N) < 0.1 + IS_ATTACK / 2, "label"
    for name in ("attack_cat_Worms", "malware_group"):
        columns[name], kinds[name] = IS_ATTACK & (rng.random(N) < 0.1), "label"
    found = findings_of(columns, n_fillers=n_fillers)
    assert {name: each.kind for name, each in found.items() if each.leaves_out} == kinds


@pytest.mark.parametrize(
    ("header", "is_index"),
    [
        *((f"{name},size,n", True) for name in ("column_1", "Unnamed: 0", "_c0", "...1", "X")),
        ("column_1,column_2,column_3", False),
        ("X,Y,n", False),
        ("amount,size,n", False),
    ],
)
def test_the_saved_index_of_a_shuffled_sample(header, is_index):
    rng = np.random.default_rng(9)
    values = [rng.integers(0, 10**6, N), rng.random(N), rng.random(N)]
    found = findings_of(dict(zip(header.split(","), values, strict=True)))
    assert [each.kind for each in found.values()] == ["id"] * is_index


@pytest.mark.parametrize("n_fillers", [0, 400])
def test_a_flag_of_one_side_is_a_shortcut(n_fillers):
    is_set = np.random.default_rng(10).random(N) < 0.4
    flags = {"REG:a": is_set & IS_ATTACK, "REG:b": is_set & ~IS_ATTACK, "REG:c": is_set}
    flags["API:CryptEncrypt"] = ~is_set & IS_ATTACK
    found = findings_of(flags, n_fillers=n_fillers)
    assert {name: (each.kind, each.leaves_out) for name, each in found.items()} == dict.fromkeys(
        ["REG:a", "REG:b"], ("shortcut", False)
    )


def test_features_that_name_a_machine_go_and_their_neutral_forms_stay():
    rng, guid = np.random.default_rng(11), "{0a1b2c3d-1111-2222-3333-444455556666}"
    own = [r"REG:ProfileList\S-1-5-21-11-22-33-500", r"file:c:\$recycle.bin\s-1-5-21-1-2-3-1001"]
    own += [rf"REG:CPC\Volume\{guid}\Data", rf"\\?\Volume{guid}", rf"Tcpip\Interfaces\{guid}"]
    common = [r"REG:ProfileList\S-1-5-18", r"REG:S-1-5-32-544", rf"REG:CLSID\{guid}"]
    columns = {name: rng.integers(0, 2, N) for name in own + common}
    found = findings_of(columns | {r"REG:ProfileList\<sid>": columns[own[0]]})
    assert {name: each.kind for name, each in found.items()} == dict.fromkeys(own, "machine")


@pytest.mark.parametrize(
    ("kept", "left_out"),
    [
        ("flow.pkts_toserver flow.age", "flow.action alert.rev metadata.flowints.a pcap_cnt"),
        ("conn_state missed_bytes", "local_orig local_resp _node"),
        ("ibyt dp", "sa da sp in exid"),
        ("action in count", "flow.action local_orig"),  # too few columns to tell the sensor
    ],
)
def test_a_layout_tells_what_neither_values_nor_usual_names_do(kept, left_out):
    rng = np.random.default_rng(12)
    found = findings_of({name: rng.integers(0, 5, N) for name in f"{kept} {left_out}".split()})
    assert [name for name, each in found.items() if each.leaves_out] == left_out.split()


def test_the_history_of_a_leak_is_a_leak():
    rng = np.random.default_rng(7)
    honest = {"file:read": rng.poisson(3, N), "n": rng.poisson(3, N), "n:mean": rng.random(N)}
    found = findings_of({"file": np.arange(N), "file:peak": np.arange(N) // 50} | honest)
    assert {name: each.kind for name, each in found.items()} == {"file": "id", "file:peak": "id"}


def test_a_match_that_chance_explains_is_no_label():
    is_attack = np.arange(10) < 5
    assert not findings_of({"x": is_attack}, is_attack)


def test_constants_and_repeats_are_judged_on_every_row():
    n_rows = 200_000
    common = np.random.default_rng(5).integers(0, 9, n_rows)
    rare = np.arange(n_rows) == 12_345
    columns = {"a": common, "^b.*$": common * 1.0, "nearly": common + rare, "rare": rare}
    found = findings_of(columns | {"none": rare & False}, np.arange(n_rows) % 2 == 0)
    assert {name: each.message for name, each in found.items()} == {
        "^b.*$": "repeats 'a'",
        "none": "has one value",
    }


def test_every_type_of_column_can_be_audited():
    numbers = pl.Series(np.random.default_rng(6).integers(0, 5, N)).scatter([3], None)
    kinds = [pl.Decimal(9, 2), pl.Duration("ms"), pl.Boolean, pl.UInt8, pl.Float32, pl.Int128]
    columns = {f"x{place}": (numbers * (place + 1)).cast(kind) for place, kind in enumerate(kinds)}
    columns["listed"] = pl.Series([[1]] * N)
    columns["category"] = numbers.cast(pl.String).cast(pl.Categorical)
    columns["null"] = pl.Series([None] * N)
    assert list(findings_of(columns)) == ["null"]
