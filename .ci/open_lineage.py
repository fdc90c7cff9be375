"""Checks events on standard input against the classes that OpenLineage generates from its schema."""

from __future__ import annotations

import json
import sys
import types
import typing
from typing import Any
from urllib.parse import urlparse

import attrs
from openlineage.client.generated.base import DatasetFacet, JobEvent
from openlineage.client.generated.column_lineage_dataset import ColumnLineageDatasetFacet, Transformation


def build(kind: Any, value: Any) -> Any:  # noqa: ANN401
    """Fails on a field that is missing, unknown or of another type, and on whatever the classes' validators refuse."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return build(inner[0], value)
    assert isinstance(value, origin or (dict if attrs.has(kind) else kind)), f"{value!r} is no {kind}"
    if origin is list:
        return [build(inner[0], item) for item in value]
    if origin is dict and inner[1] is DatasetFacet:
        return {"columnLineage": build(ColumnLineageDatasetFacet, value["columnLineage"])}
    if origin is dict:
        return {key: build(inner[1], item) for key, item in value.items()}
    if not attrs.has(kind):
        return value
    hints, given = typing.get_type_hints(kind), dict(value)
    for mark in ("", "_"):
        if f"{mark}schemaURL" in hints:
            assert given.pop(f"{mark}schemaURL") == typing.cast(Any, kind)._get_schema()
            assert urlparse(given[f"{mark}producer"]).scheme
    assert kind is not Transformation or value["type"] in ("DIRECT", "INDIRECT")
    return kind(**{key.lstrip("_"): build(hints[key], item) for key, item in given.items()})


events = [build(JobEvent, json.loads(line)) for line in sys.stdin]
print(f"{len(events)} OpenLineage events are valid")
sys.exit(not events)
