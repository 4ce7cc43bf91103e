"""Writes the chart's values.schema.json from its values.yaml and the settings' models. Run it after changing either.

It checks the names of settings, and leaves their values to the roles.
"""

import json
from pathlib import Path
from typing import get_args, get_origin

import yaml

from bcs_sync.api.table import Table
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.plugins import PROVIDERS

CHART = Path(__file__).parent / "bcs-sync"

SET_BY_THE_CHART = {"state_dir", "liveness_dir", "metrics", "listen"}
NOT_OF_THE_OWN_CLUSTER = {"source", "type", "kubeconfig", "context", "gateway"}
# These are secret only if they hold a password.
URLS = {"redis", "ledger", "former_ledger", "url"}

TEXTS = {"type": "array", "items": {"type": "string"}}
TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
TEXTS_BY_NAME = {"type": "object", "additionalProperties": {"type": "string"}}
CLUSTER = {"$ref": "#/definitions/cluster"}


def closed(properties):
    return {"type": "object", "additionalProperties": False, "properties": properties}


def of_annotation(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Table):
        return CLUSTER if issubclass(annotation, Cluster) else of_table(annotation)
    inner = next(filter(None, map(of_annotation, get_args(annotation))), {})
    if get_origin(annotation) is list:
        return {"type": "array", "items": inner} if inner else {}
    return inner


def of_table(model):
    keys = {key: of_annotation(field.annotation) for key, field in model.model_fields.items()}
    for key in model.secret_keys:
        keys[f"{key}_file"] = {"type": "string"}
        if key in URLS:
            keys[key] = {"type": "string", "pattern": "^[^@]*$", "description": f"With a password, use {key}_file."}
        else:
            del keys[key]
    return closed({key: schema for key, schema in keys.items() if key not in SET_BY_THE_CHART})


def of_value(key, value):
    if key == "resources":
        return closed({"requests": {"type": "object"}, "limits": {"type": "object"}})
    if key in ("secrets", "pullSecrets"):
        return TEXTS
    if key in ("labels", "podLabels", "podAnnotations", "nodeSelector"):
        return TEXTS_BY_NAME
    if key == "pullPolicy":
        return {"enum": ["Always", "IfNotPresent", "Never"]}
    if key == "extraRules":
        rule = closed({"apiGroups": TEXTS, "resources": TEXTS}) | {"required": ["apiGroups", "resources"]}
        return {"type": "array", "items": rule}
    if isinstance(value, dict) and value:
        return closed({name: of_value(name, each) for name, each in value.items()})
    return {"type": TYPES[type(value)]}


def schema():
    values = of_value("", yaml.safe_load((CHART / "values.yaml").read_text()))
    cluster, settings = of_table(Cluster), of_table(Settings)
    # The chart's rules go through these, so it cannot take one text with commas, as the roles do.
    cluster["properties"] |= dict.fromkeys(("kinds", "extra_kinds", "exclude_kinds", "namespaces"), TEXTS)
    cluster["properties"] |= {"events": {"type": "boolean"}}
    settings["properties"] |= {"defaults": CLUSTER}
    settings["properties"] |= {"cluster_manager": of_table(PROVIDERS.load("cluster_manager").settings)}
    own = {
        key: {"$ref": f"#/definitions/cluster/properties/{key}"}
        for key in cluster["properties"]
        if key not in NOT_OF_THE_OWN_CLUSTER and "zookeeper" not in key
    }
    values["properties"] |= {
        "cluster": closed({"enabled": {"type": "boolean"}, **own}),
        "settings": settings,
        "global": {"type": "object"},  # Helm gives it to a subchart
    }
    return {"$schema": "http://json-schema.org/draft-07/schema#", **values, "definitions": {"cluster": cluster}}


if __name__ == "__main__":
    (CHART / "values.schema.json").write_text(json.dumps(schema(), indent=1) + "\n")
