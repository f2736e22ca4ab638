"""Quirks of public data sets: missing headers, swapped names, CIC's dashes and clock."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from driftsieve.errors import InputError
from driftsieve.io.names import find_column, match_names
from driftsieve.io.reading import Reading
from driftsieve.io.times import NUMERIC_DATE, parse_times

_KDD = """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot
    num_failed_logins logged_in num_compromised root_shell su_attempted num_root num_file_creations
    num_shells num_access_files num_outbound_cmds is_host_login is_guest_login count srv_count
    serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate diff_srv_rate
    srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
    dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate
    label difficulty
"""
_UNSW = """
    srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service Sload Dload
    Spkts Dpkts swin dwin stcpb dtcpb smeansz dmeansz trans_depth res_bdy_len Sjit Djit Stime Ltime
    Sintpkt Dintpkt tcprtt synack ackdat is_sm_ips_ports ct_state_ttl ct_flw_http_mthd is_ftp_login
    ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm ct_src_ltm ct_src_dport_ltm ct_dst_sport_ltm
    ct_dst_src_ltm attack_cat Label
"""
KDD = "NSL-KDD or KDD Cup 99"
_ADDRESS = r"\d+\.\d+\.\d+\.\d+"
# Per layout: its names, how many of them a file without labels has, and how a row starts.
_LAYOUTS = {
    KDD: (_KDD.split(), 41, r"\d+,(tcp|udp|icmp),[^,]*,[a-z]\w*,"),
    "raw UNSW-NB15": (_UNSW.split(), 47, rf"{_ADDRESS},[^,]*,{_ADDRESS},[^,]*,[a-z3]"),
}
_UNSW_PARTITIONS = {82_332: ("test", "train"), 175_341: ("train", "test")}
_CIC_COLUMNS = ("Flow ID", "Flow Duration", "Flow Bytes/s", "Flow IAT Mean", "Fwd Header Length")
_FIRST_WORKING_HOUR = 8  # the CIC captures ran from 8:00 to 17:00


def known_layout(rows: list[list[str]]) -> tuple[str, list[str]] | None:
    """The title and column names of the layout that most of these equally wide rows have."""
    width = len(rows[0])
    for title, (names, n_features, start) in _LAYOUTS.items():
        if n_features <= width <= len(names):
            fits = [re.match(start, ",".join(row[:6]), re.IGNORECASE) for row in rows]
            if 2 * sum(map(bool, fits)) > len(rows):
                return title, names[:width]
    return None


def note_swapped_partition(reading: Reading, n_rows: int) -> None:
    if n_rows in _UNSW_PARTITIONS:
        name, (own_word, other_word) = Path(reading.name).name.lower(), _UNSW_PARTITIONS[n_rows]
        if other_word in name and own_word not in name:
            reading.note(
                f"{n_rows:,} rows is the size of UNSW-NB15's {own_word}ing partition;"
                " many copies swap the names of the two partitions"
            )


def is_cic(names: list[str]) -> bool:
    return bool(match_names(_CIC_COLUMNS, names))


def mended_cic(frames: Iterator[pl.DataFrame], reading: Reading) -> Iterator[pl.DataFrame]:
    """The frames with one spelling of each label, and with times on a 24-hour clock."""
    clock = _Clock(reading)
    for frame in frames:
        label, time = find_column("Label", frame.columns), find_column("Timestamp", frame.columns)
        if label and frame[label].dtype == pl.String:
            dashed = frame[label].str.replace(r"(?i)^(web attack) *[^\x00-\x7f]+ *", "${1} - ")
            frame = frame.with_columns(dashed)
        if time and frame[time].dtype == pl.String and frame[time].str.contains(NUMERIC_DATE).any():
            frame = frame.with_columns(clock.times(frame[time]))
        yield frame


class _Clock:
    """Reads one file's times. Its first rows settle the date order and the kind of clock."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._order = reading.request.date_order
        self._has_12_hours: bool | None = None
        self._n_moved = 0

    def times(self, text: pl.Series) -> pl.Series:
        if self._order is None:  # CICFlowMeter puts the day first; a spreadsheet may have swapped
            self._order = "mdy" if text.str.contains(r"^\d+\D(1[3-9]|[23]\d)\D").any() else "dmy"
            if not text.str.contains(r"^(\d+\D)?(1[3-9]|[23]\d)\D").any():
                self._reading.note("dates read day first, as CICFlowMeter writes; see --date-order")
        try:
            strict = not self._reading.request.mark_malformed
            times = parse_times(text, date_order=self._order, strict=strict)
        except InputError as error:
            raise self._reading.error(str(error)) from error
        hours = times.dt.hour()
        is_plain = not hours.is_between(1, 12).all() or text.str.contains("(?i)[ap]m").any()
        if self._has_12_hours is None:
            self._has_12_hours = not is_plain
        if not self._has_12_hours:
            return times
        if is_plain:
            self._has_12_hours = False
            if self._n_moved:
                raise self._reading.error(
                    f"column {text.name!r} starts on a 12-hour clock but goes on with a 24-hour"
                    " one; write its times like 2024-01-31 13:05:00"
                )
            return times
        afternoon = hours < _FIRST_WORKING_HOUR
        if n_moved := int(afternoon.sum()):
            self._n_moved += n_moved
            self._reading.note("times from 1:00 to 7:59 without AM or PM read as PM", n_moved)
        return times.dt.offset_by("12h").zip_with(afternoon, times)
