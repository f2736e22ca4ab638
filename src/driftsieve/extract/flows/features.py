"""DNS, TLS and HTTP records as numbers that mean the same at any site."""

from collections.abc import Callable

import numpy as np
import polars as pl

from driftsieve.extract.flows.records import Fields

_SECONDS_A_DAY = 86_400
_ADDRESS = r"^(\d+\.\d+\.\d+\.\d+|\[.*\])$"


def entropies(names: pl.Series) -> pl.Series:
    """Shannon's entropy of each name's bytes, in bits per byte."""
    distinct = names.drop_nulls().unique()
    lengths = distinct.str.len_bytes().to_numpy()
    owners = np.repeat(np.arange(len(distinct)), lengths)
    letters = np.frombuffer("".join(distinct.to_list()).encode(), np.uint8)
    kinds, counts = np.unique(owners << 8 | letters, return_counts=True)
    shares = counts / lengths[kinds >> 8]
    bits = np.bincount(kinds >> 8, shares * np.log2(1 / shares), len(distinct)).round(6)
    return names.replace_strict(distinct, pl.Series(bits), default=None, return_dtype=pl.Float64)


def _name(fields: Fields) -> pl.Series:
    name = fields.text("name")
    if "questions" in fields:
        name = name.fill_null(fields.text("questions").str.extract(r'"rrname":"([^"]*)"'))
    if fields.layout.holds == "http":
        name = name.str.replace(r":\d+$", "")
    return name.str.to_lowercase().str.strip_suffix(".")


def _dns(fields: Fields) -> dict[str, pl.Series]:
    name = _name(fields)
    is_reply = fields.text("direction").is_in(["answer", "response"])
    length = name.str.len_bytes()
    return {
        "dns_queries": ~is_reply.fill_null(False),
        "dns_failures": ~fields.text("result").is_in(["NOERROR", "0"]).fill_null(True),
        "dns_name_length": length,
        "dns_name_entropy": entropies(name),
        "dns_name_digits": name.str.count_matches("[0-9]"),
    }


def _certificate(fields: Fields) -> dict[str, pl.Series]:
    validation = fields.text("validation")
    is_self_signed = fields.text("subject") == fields.text("issuer")
    lifetime = fields.times("valid_to") - fields.times("valid_from")
    return {
        "tls_self_signed": is_self_signed.fill_null(
            validation.str.contains("^self.signed certificate$")
        ),
        "tls_certificate_days": (lifetime.dt.total_seconds() / _SECONDS_A_DAY).round(2),
        # The server's own comes first in a chain.
        "certificate": fields.text("certificate").str.split(",").list.first(),
    }


def _tls(fields: Fields) -> dict[str, pl.Series]:
    name = _name(fields)
    return {
        "tls_no_server_name": name.fill_null("") == "",
        "tls_name_length": name.str.len_bytes(),
        "tls_name_entropy": entropies(name),
        "tls_old_version": fields.text("version").str.contains(r"^(SSL|TLS(v1[01]?| 1\.[01])$)"),
        **_certificate(fields),
    }


def _http(fields: Fields) -> dict[str, pl.Series]:
    name = _name(fields)
    status = fields.cells("result").cast(pl.Int64, strict=False)
    return {
        "http_requests": pl.repeat(True, len(name), eager=True),
        "http_failures": (status >= 400).fill_null(False),
        "http_posts": (fields.text("method") == "POST").fill_null(False),
        "http_no_user_agent": fields.text("agent").fill_null("") == "",
        "http_no_server_name": name.str.contains(_ADDRESS).fill_null(True),
        "http_name_entropy": entropies(name),
        "http_uri_length": fields.text("uri").str.len_bytes(),
    }


MEASURES: dict[str, Callable[[Fields], dict[str, pl.Series]]] = {
    "dns": _dns,
    "tls": _tls,
    "http": _http,
    "certificates": _certificate,
}
# A flow with several records has the sum of these, and the greatest of any other.
SUMMED = ("dns_queries", "dns_failures", "http_requests", "http_failures", "http_posts")
OF_CERTIFICATES = ("tls_self_signed", "tls_certificate_days")
FRACTIONS = ("dns_name_entropy", "tls_name_entropy", "http_name_entropy", "tls_certificate_days")
FEATURES = (
    *("dns_queries", "dns_failures", "dns_name_length", "dns_name_entropy", "dns_name_digits"),
    *("tls_no_server_name", "tls_name_length", "tls_name_entropy", "tls_old_version"),
    *OF_CERTIFICATES,
    *("http_requests", "http_failures", "http_posts", "http_no_user_agent"),
    *("http_no_server_name", "http_name_entropy", "http_uri_length"),
)


def dtype_of(feature: str) -> type[pl.DataType]:
    return pl.Float64 if feature in FRACTIONS else pl.Int64
