"""The manifests against a real API server with the operator's CRDs. No pod runs."""

import json
import os
import secrets
from importlib.metadata import distribution

import pytest
import yaml

from artex_scale.pipeline.file import read_pipeline
from deploy.checks.tools import DEPLOY, output_of, run, wait_until

CRDS = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds"


@pytest.fixture(scope="module")
def kubectl(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    output_of("openssl", "genrsa", "-out", "accounts.key", cwd=folder)
    start("etcd", "--data-dir=etcd", cwd=folder)
    start(
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--cert-dir=.",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=artex",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        cwd=folder,
    )
    command = (
        "kubectl",
        f"--kubeconfig={os.devnull}",
        f"--cache-dir={folder}/cache",
        "--server=https://127.0.0.1:6443",
        f"--certificate-authority={folder}/apiserver.crt",
        f"--token={token}",
    )
    wait_until(lambda: run(*command, "get", "--raw=/readyz").returncode == 0)
    crds = distribution("dask-kubernetes").locate_file(CRDS)
    output_of(*command, "apply", "--server-side", "-f", crds)
    output_of(*command, "wait", "--for=condition=Established", "crd", "--all")
    return command


@pytest.fixture(scope="module")
def manifests():
    return output_of("kubectl", "kustomize", DEPLOY / "kubernetes")


def dry_run(kubectl, manifest, *options):
    return run(*kubectl, "apply", "--dry-run=server", "-f", "-", *options, input=manifest)


def test_the_server_accepts_every_manifest(kubectl, manifests):
    result = dry_run(kubectl, manifests, "--output=json")
    assert result.returncode == 0, result.stderr
    kinds = {item["kind"] for item in json.loads(result.stdout)["items"]}
    assert kinds == {"ConfigMap", "DaskAutoscaler", "DaskJob", "NetworkPolicy"}


def test_the_server_would_notice_a_misspelt_field(kubectl, manifests):
    result = dry_run(kubectl, manifests.replace("volumeMounts", "volumeMount"))
    assert result.returncode != 0
    assert "volumeMount" in result.stderr


def test_the_pods_meet_the_restricted_security_standard(kubectl, manifests):
    enforce = "pod-security.kubernetes.io/enforce=restricted"
    output_of(*kubectl, "label", "namespace", "default", enforce)
    output_of(*kubectl, "create", "serviceaccount", "default")
    (job,) = [each["spec"] for each in yaml.safe_load_all(manifests) if each["kind"] == "DaskJob"]
    for part in (job["job"], *job["cluster"]["spec"].values()):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": part["spec"]}
        result = dry_run(kubectl, json.dumps(pod))
        assert result.returncode == 0, result.stderr
        assert part["spec"]["containers"][0]["image"].startswith("registry.example.com/")


def test_the_jobs_pipeline_file_is_valid():
    assert read_pipeline(DEPLOY / "kubernetes/pipeline.toml").output.folder.startswith("s3://")
