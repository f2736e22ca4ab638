"""What each event adds to its user's day. Every feature is a sum, so batches add up."""

from collections.abc import Collection
from itertools import chain

import polars as pl

from driftsieve.extract.common import text
from driftsieve.extract.insider.config import ACTIVITIES, Config
from driftsieve.extract.insider.events import ALWAYS

_FILE_KINDS = {
    "document": "doc docx pdf txt rtf odt ppt pptx xls xlsx csv",
    "image": "jpg jpeg png gif bmp tif tiff",
    "archive": "zip rar 7z gz tar",
    "executable": "exe dll msi bat cmd ps1 sh",
}
_HOSTS_PER_PATTERN = 4000  # polars refuses a regular expression of many more


def event_counts(log: str, fields: Collection[str], config: Config) -> dict[str, pl.Expr]:
    """For each feature of `log`, what one event with these `fields` adds to it."""
    start, end = config.working_day
    early, late = pl.col("time").dt.time() < start, pl.col("time").dt.time() >= end
    after_hours = early | late if start <= end else early & late  # a night shift wraps round
    counts = {"logon": _logon, "device": _device, "file": _file, "email": _email, "http": _http}
    features = counts[log](fields, config)
    total, is_counted = next(iter(features.items()))
    return {total: is_counted, f"{total}_after_hours": is_counted & after_hours} | features


def _every_event() -> pl.Expr:
    return pl.col("time").is_not_null()


def is_activity(activity: str, fields: Collection[str]) -> pl.Expr:
    """A log without an `activity` column records its main activity only."""
    return pl.col("activity") == activity if "activity" in fields else _every_event()


def _logon(fields: Collection[str], config: Config) -> dict[str, pl.Expr]:
    logoffs = {"logoffs": is_activity("logoff", fields)} if "activity" in fields else {}
    return {"logons": is_activity("logon", fields)} | logoffs


def _device(fields: Collection[str], config: Config) -> dict[str, pl.Expr]:
    return {"usb_connects": is_activity("connect", fields)}


def _file(fields: Collection[str], config: Config) -> dict[str, pl.Expr]:
    features = {"files": _every_event()}
    for kind, endings in _FILE_KINDS.items():
        pattern = rf"(?i)\.({endings.replace(' ', '|')})\s*$"
        features[f"files_{kind}"] = pl.col("filename").str.contains(pattern)
    if "activity" in fields:
        for activity in ACTIVITIES["file"]:
            features[f"files_{activity}"] = pl.col("activity").str.ends_with(activity)
    for field in ("to_removable_media", "from_removable_media"):
        if field in fields:
            features[f"files_{field}"] = text(field).str.contains(r"(?i)^(true|yes|1)$")
    return features


def _email(fields: Collection[str], config: Config) -> dict[str, pl.Expr]:
    sent = is_activity("send", fields)
    lists = [pl.col(name).fill_null("") for name in ("to", "cc", "bcc") if name in fields]
    recipients = pl.concat_str(lists, separator=";")
    features = {"emails_sent": sent, "email_recipients": recipients.str.count_matches("@") * sent}
    if config.domains:
        own = rf"(?i)@([\w-]+\.)*({_any_of(config.domains)})([^\w.-]|$)"
        external = (recipients.str.count_matches("@") - recipients.str.count_matches(own)) * sent
        features |= {"emails_external": external > 0, "email_external_recipients": external}
    if "attachments" in fields:
        listed = text("attachments")  # a count in r4.2, later a list of names
        number = listed.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
        attachments = number.fill_null(listed.str.count_matches("[^;]+")) * sent
        features["email_attachments"] = attachments
        if config.domains:
            features["email_external_attachments"] = attachments * (external > 0)
    if "size" in fields:
        features["email_bytes"] = pl.col("size").cast(pl.Int64) * sent
    if "activity" in fields:
        features["emails_received"] = pl.col("activity").is_in(["receive", "view"])
    return features


def _http(fields: Collection[str], config: Config) -> dict[str, pl.Expr]:
    features = {"web_visits": _every_event()}
    # Most visits are to no listed site, so one search spares them that of each category.
    url, sites = pl.col("url"), config.site_categories
    is_listed = _is_visit_to([*chain(*sites.values())], url)
    listed = pl.when(is_listed).then(url).otherwise(pl.lit(" "))  # no host, not even for `*`
    for category, hosts in sites.items():
        features[f"web_{category}_sites"] = _is_visit_to(hosts, listed)
    if "activity" in fields:
        for activity in ("upload", "download"):
            features[f"web_{activity}s"] = pl.col("activity").str.ends_with(activity)
    return features


def _is_visit_to(hosts: list[str], url: pl.Expr) -> pl.Expr:
    # Anchored, so that a site's name in a path or inside another name does not count.
    pattern = r"(?i-u)^(\w+://)?([\w.-]+\.)?({})\.?(:\d+)?([/?#]|$)"
    parts = (hosts[at : at + _HOSTS_PER_PATTERN] for at in range(0, len(hosts), _HOSTS_PER_PATTERN))
    return pl.any_horizontal(False, *(url.str.contains(pattern.format(_any_of(p))) for p in parts))


def _any_of(hosts: Collection[str]) -> str:
    return "|".join(r"[\w.-]*".join(map(pl.escape_regex, host.split("*"))) for host in hosts)


def pc_counts(logons: pl.DataFrame, past: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Count each user's PCs per day: all, those not their own, and those that are a colleague's.

    `logons` has the number of `logons` for each `user`, `date` and `pc`. A user's own PC is the one
    that they have used on the most days so far; the earlier one wins a tie. `past` has the earlier
    `days` of each `user` and `pc`, own PCs first. It is returned too, brought up to date.
    """
    new = logons.sort("date", "logons", "pc", descending=[False, True, False])
    # Of the past, only each user's own PC and those that are used again can matter here.
    is_own = pl.col("user").is_first_distinct()
    again = past.filter(~is_own).join(new, on=["user", "pc"], how="semi")
    earlier = pl.concat([past.filter(is_own), again]).with_columns(date=ALWAYS)
    takes_lead = pl.col("days") > pl.col("days").cum_max().shift(fill_value=0)
    leader = pl.when(takes_lead).then("pc").forward_fill().over("user")
    used = (
        pl.concat([earlier, new.with_columns(days=1)], how="diagonal_relaxed")
        .with_columns(pl.col("days").cum_sum().over("user", "pc"))
        .with_columns(own=leader)
        .with_columns(pl.col("own").last().over("user", "date"))
    )
    is_other = pl.col("pc") != pl.col("own")
    counts = (
        used.filter(pl.col("date") != ALWAYS)
        .join_asof(_owner_counts(used), on="date", by="pc", check_sortedness=False)
        .group_by("user", "date")
        .agg(
            distinct_pcs=pl.len(),
            other_pcs=is_other.sum(),
            other_users_pcs=(is_other & (pl.col("owners") > 0)).sum(),
        )
    )
    latest = used.with_columns(pl.col("own").last().over("user"))
    latest = latest.unique(["user", "pc"], keep="last").sort(is_other, "user", "pc")
    unused = past.join(latest, on=["user", "pc"], how="anti", maintain_order="left")
    return counts, pl.concat([latest.select(past.columns), unused])


def _owner_counts(used: pl.DataFrame) -> pl.DataFrame:
    """For each PC, how many users own it from each date on."""
    moves = used.with_columns(before=pl.col("own").shift().over("user")).filter(
        pl.col("own").ne_missing(pl.col("before"))
    )
    changes = pl.concat(
        [moves.select("date", pc="own", change=1), moves.select("date", pc="before", change=-1)]
    )
    daily = changes.group_by("date", "pc").sum().sort("date")
    return daily.select("date", "pc", owners=pl.col("change").cum_sum().over("pc"))
