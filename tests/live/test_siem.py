import json
from datetime import datetime

import pytest

import driftsieve as ds
from driftsieve.live.output import as_lines
from driftsieve.live.siem import OCSF_VERSION, as_ecs, as_ocsf


@pytest.fixture(scope="module")
def events(site, log, tmp_path_factory):
    """Incidents in each status, health, a flood, a user, and one without entity or time."""
    folder = tmp_path_factory.mktemp("siem")
    (folder / "conn.log").write_bytes(log[0] + b"".join(log[1]) + b"cut\n")
    found = list(ds.watch(site / "flows.sieve", folder, state=folder / "state", once=True))
    flood = {"entity": "10.0.0.1", "destination": "10.0.0.1", "sources": ["10.0.0.2", "::1"]}
    bare = dict.fromkeys(("entity", "entity_type", "first_seen", "last_seen", "destination"))
    user = {"entity": "ACM2278", "entity_type": "user", "predicted": 1, "reasons": []}
    return [*found, found[0] | flood, found[0] | user, found[0] | bare]


def test_ocsf_events_are_detection_findings_by_the_schema_itself(events):
    schemas, jsonschema = map(pytest.importorskip, ("ocsf_json_schema", "jsonschema"))
    source = schemas.OcsfJsonSchemaEmbedded(schemas.get_ocsf_schema(version=OCSF_VERSION))
    validator = jsonschema.Draft202012Validator(source.get_class_schema("detection_finding", []))
    for event in events:
        validator.validate(as_ocsf(event))
    assert not validator.is_valid(as_ocsf(events[0]) | {"entity": "a key that it lacks"})


def test_ocsf_events_load_in_its_python_models(events):
    models = pytest.importorskip("py_ocsf_models.events.findings.detection_finding")
    findings = [models.DetectionFinding.model_validate(as_ocsf(event)) for event in events]
    assert [each.finding_info.uid for each in findings] == [each["id"] for each in events]
    assert {each.type_uid for each in findings} == {200401, 200402, 200403}
    began = datetime.fromisoformat(events[0]["first_seen"]).timestamp()
    assert findings[0].start_time == int(began * 1000)


def test_ecs_puts_each_kind_of_entity_in_its_field(events):
    first, *_, health, flood, user, bare = map(as_ecs, events)
    assert (first["event"]["kind"], first["event"]["id"]) == ("alert", events[0]["id"])
    assert (first["source"]["ip"], first["@timestamp"]) == tuple(
        events[0][key] for key in ("entity", "last_seen")
    )
    assert (health["event"]["kind"], health["driftsieve"]["count"]) == ("pipeline_error", 1)
    assert (flood["source"]["ip"], flood["destination"]["ip"]) == (["10.0.0.2", "::1"], "10.0.0.1")
    assert user["user"] == {"name": "ACM2278"} and user["rule"]["name"] == "1"
    assert "source" not in bare and datetime.fromisoformat(bare["@timestamp"])


@pytest.mark.parametrize(("form", "key"), [("ecs", "ecs"), ("ocsf", "class_uid")])
def test_the_command_writes_each_format(watch, site, form, key):
    written = watch(site / "conn.log", "--format", form)
    assert written and all(key in event for event in written)


def test_an_attackers_text_stays_on_one_harmless_line():
    event = {"entity": "a\nb\x1b[2J\x9b\u202e"}
    (line,) = as_lines([event])
    assert json.loads(line) == event and line[:-1].decode("ascii").isprintable()
