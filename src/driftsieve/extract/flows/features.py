"""DNS, TLS and HTTP records as numbers that mean the same at any site."""

from collections.abc import Callable

import numpy as np
import polars as pl

from driftsieve.extract.flows.lookup import distinct
from driftsieve.extract.flows.records import Fields

_SECONDS_A_DAY = 86_400
_NO_NAME = r"^(\d+\.\d+\.\d+\.\d+|\[.*\]|)$"  # an address, or nothing


def entropies(names: pl.Series) -> pl.Series:
    """Shannon's entropy of each name's bytes, in bits per byte."""
    lengths = names.str.len_bytes().fill_null(0).to_numpy()
    owners = np.repeat(np.arange(len(names)), lengths)
    letters = np.frombuffer(names.str.join().item().encode(), np.uint8)
    kinds, counts = np.unique(owners << 8 | letters, return_counts=True)
    shares = counts / lengths[kinds >> 8]
    bits = np.bincount(kinds >> 8, shares * np.log2(1 / shares), len(names)).round(6)
    return pl.Series(bits, dtype=pl.Float64).set(names.is_null(), None)


def _of_names(fields: Fields) -> dict[str, pl.Series]:
    """Names repeat, so each is measured once."""
    cells, kind = fields.text("name"), fields.layout.holds
    if "questions" in fields:
        cells = cells.fill_null(fields.text("questions").str.extract(r'"rrname":"([^"]*)"'))
    firsts, places = distinct(cells.hash().to_numpy())
    names = cells.gather(firsts).str.to_lowercase().str.replace(r"\.?(:\d+)?$", "")
    measures = {
        f"{kind}_name_length": names.str.len_bytes(),
        f"{kind}_name_entropy": entropies(names),
        f"{kind}_name_digits": names.str.count_matches("[0-9]"),
        f"{kind}_no_server_name": names.str.contains(_NO_NAME).fill_null(True),
    }
    used = pl.DataFrame({name: each for name, each in measures.items() if name in FEATURES})
    return used[places].to_dict()


def _dns(fields: Fields) -> dict[str, pl.Series]:
    direction, result = fields.text("direction"), fields.cells("result")
    has_failed = ~result.is_in(["NOERROR", "0"]) if result.dtype == pl.String else result != 0
    return {
        "dns_queries": direction.ne_missing("answer") & direction.ne_missing("response"),
        "dns_failures": has_failed.fill_null(False),
        **_of_names(fields),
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
        "certificate": fields.text("certificate").str.splitn(",", 2).struct[0],
    }


def _tls(fields: Fields) -> dict[str, pl.Series]:
    return {
        **_of_names(fields),
        "tls_old_version": fields.text("version").str.contains(r"^(SSL|TLS(v1[01]?| 1\.[01])$)"),
        **_certificate(fields),
    }


def _http(fields: Fields) -> dict[str, pl.Series]:
    status = fields.cells("result").cast(pl.Int64, strict=False)
    return {
        "http_requests": pl.repeat(True, len(status), eager=True),
        "http_failures": (status >= 400).fill_null(False),
        "http_posts": (fields.text("method") == "POST").fill_null(False),
        "http_no_user_agent": fields.text("agent").fill_null("") == "",
        **_of_names(fields),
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
