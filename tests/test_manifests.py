from pathlib import Path

import jsonschema
import yaml

from farm.pool.placement import ARCH_LABEL

MANIFEST = Path(__file__).parents[1] / "k8s/raycluster.yaml"


def refuse_unknown_keys(schema):
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    for child in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        refuse_unknown_keys(child)


def test_the_ray_cluster_fits_kuberays_schema_and_labels_its_workers(kuberay_crds):
    (path,) = kuberay_crds.glob("*rayclusters*.yaml")
    versions = yaml.load(path.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    (schema,) = (version["schema"]["openAPIV3Schema"] for version in versions if version["name"] == "v1")
    refuse_unknown_keys(schema)
    cluster = yaml.safe_load(MANIFEST.read_text())
    jsonschema.Draft4Validator(schema).validate(cluster)
    assert all(group["labels"][ARCH_LABEL] == group["groupName"] for group in cluster["spec"]["workerGroupSpecs"])
