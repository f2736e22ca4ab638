"""Events in the shapes that a SIEM takes: our own, Elastic Common Schema, and OCSF."""

import ipaddress
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from driftsieve import __version__
from driftsieve.detector.policy.incidents import SECOND, timestamp

Event = dict[str, Any]

ECS_VERSION, OCSF_VERSION = "8.17.0", "1.5.0"
_PRODUCT = "driftsieve"
_DETECTION_FINDING = 2004
_CREATE, _UPDATE, _CLOSE = (1, "Create"), (2, "Update"), (3, "Close")
_OBSERVABLES = {"host": (1, "Hostname"), "ip": (2, "IP Address"), "user": (4, "User Name")}
_OBSERVABLES |= {"file": (7, "File Name")}
_FAULTS = ("unreadable", "silent", "stale", "not_loaded")


def as_ecs(event: Event) -> Event:
    """What the schema has no field for is under `driftsieve`."""
    record: Event = {
        "@timestamp": _time(event),
        "ecs": {"version": ECS_VERSION},
        "message": _title(event),
        "observer": {"product": _PRODUCT, "type": "ids", "version": __version__},
        "event": {"id": event["id"], "module": _PRODUCT, "dataset": f"{_PRODUCT}.{event['kind']}"},
        _PRODUCT: _filled(event),
    }
    if event["kind"] == "health":
        kind = "pipeline_error" if event["check"] == "unreadable" else "state"
        record["event"] |= {"kind": kind, "type": ["info"], "action": event["check"]}
        return record | {"log": {"level": "warning" if event["check"] in _FAULTS else "info"}}
    record["event"] |= _filled(
        {
            "kind": "alert",
            "category": ["malware" if event["entity_type"] == "file" else "intrusion_detection"],
            "type": ["info"],
            "action": _activity(event)[1].lower(),
            "start": event["first_seen"],
            "end": event["last_seen"],
            "risk_score": 100 * event["score"],
            "reason": _reasons(event),
        }
    )
    record["rule"] = _filled({"name": str(event["predicted"]), "version": event["model"]})
    record[_PRODUCT]["predicted"] = str(event["predicted"])  # an index gives a field one type
    if event["destination"]:
        record["destination"] = _endpoint(event["destination"])
    if sources := record[_PRODUCT].pop("sources", None):
        record["source"] = {"ip" if all(map(_is_address, sources)) else "address": sources}
    elif (entity := event["entity"]) and _is_address(entity):
        record["source"] = _endpoint(entity)
    elif entity:
        record[event["entity_type"]] = {
            "path" if event["entity_type"] == "file" else "name": entity
        }
    return record


def as_ocsf(event: Event) -> Event:
    """An OCSF Detection Finding. Health events are too, as a data lake takes one class per
    source.
    """
    is_incident = event["kind"] == "incident"
    activity, activity_name = _activity(event) if is_incident else _CREATE
    severity = (3, "Medium") if is_incident else (1, "Informational")
    product = {"name": _PRODUCT, "vendor_name": _PRODUCT, "version": __version__}
    finding = {"uid": event["id"], "title": _title(event), "types": [event["kind"]]}
    record: Event = {
        "category_uid": 2,
        "category_name": "Findings",
        "class_uid": _DETECTION_FINDING,
        "class_name": "Detection Finding",
        "activity_id": activity,
        "activity_name": activity_name,
        "type_uid": 100 * _DETECTION_FINDING + activity,
        "type_name": f"Detection Finding: {activity_name}",
        "time": _milliseconds(_time(event)),
        "severity_id": severity[0],
        "severity": severity[1],
        "is_alert": is_incident,
        "message": finding["title"],
        "count": event["count"],
        "metadata": {"version": OCSF_VERSION, "product": product},
        "finding_info": finding,
        "unmapped": _filled(event),
    }
    if not is_incident:
        return _filled(record)
    first, last = (event[end] and _milliseconds(event[end]) for end in ("first_seen", "last_seen"))
    analytic = {"type_id": 4, "type": "Learning (ML/DL)", "name": _PRODUCT, "uid": event["model"]}
    finding |= {"types": [str(event["predicted"])], "desc": _reasons(event), "analytic": analytic}
    record["finding_info"] = _filled(finding | {"first_seen_time": first, "last_seen_time": last})
    record |= {"start_time": first, "end_time": last, "risk_score": round(100 * event["score"])}
    if entity := event["entity"]:
        kind = "ip" if _is_address(entity) else event["entity_type"]
        number, name = _OBSERVABLES[kind]
        record["resources"] = [{"name": entity, "type": name}]
        seen = {"name": "resources.name", "type_id": number, "type": name, "value": entity}
        record["observables"] = [seen]
    return _filled(record)


FORMATS: dict[str, Callable[[Event], Event]] = {"jsonl": dict, "ecs": as_ecs, "ocsf": as_ocsf}


def _activity(incident: Event) -> tuple[int, str]:
    return {"new": _CREATE, "open": _UPDATE, "closed": _CLOSE}[incident["status"]]


def _title(event: Event) -> str:
    if event["kind"] == "health":
        return str(event["message"])
    whose = f" {'from many sources at' if event['sources'] else 'by'} {event['entity']}"
    alerts = f"{event['count']:,} alert{'s' * (event['count'] != 1)}"
    return f"{event['predicted']}{whose if event['entity'] else ''}: {alerts}"


def _reasons(incident: Event) -> str | None:
    reasons = incident["reasons"]
    return ", ".join(f"{each['feature']} = {each['value'] or 'unset'}" for each in reasons) or None


def _time(event: Event) -> str:
    return event.get("last_seen") or event.get("time") or timestamp(int(time.time() * SECOND))


def _milliseconds(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * SECOND) // 1000


def _endpoint(name: str) -> Event:
    return {"address": name, "ip": name} if _is_address(name) else {"address": name}


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return "%" not in name  # Elasticsearch refuses a zone


def _filled(record: Event) -> Event:
    return {key: value for key, value in record.items() if value is not None}
