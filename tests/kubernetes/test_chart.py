"""The chart, through Helm and a real API server. No kubelet runs, so no pod starts."""

import json

import pytest
import yaml
from harness import ROCESNIFFD, ROOT, run

MONITORING = ROOT / "tools/monitoring"
EVERYTHING = "podMonitor.enabled=true,rules.enabled=true,dashboards.enabled=true"


def stand_in_crd(kind):
    """In place of the Prometheus Operator's, so it accepts any fields."""
    plural, anything = kind.lower() + "s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                 "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": anything}}]},
    }  # fmt: skip


def test_install_upgrade_roll_back_and_remove(cluster, chart, tmp_path):
    def kubectl(*words, **options):
        return run("kubectl", "-n", "rocesniff", *words, env=cluster, **options)

    def helm(*words):
        run("helm", "-n", "rocesniff", *words, env=cluster)

    def objects(kinds):
        return json.loads(kubectl("get", kinds, "-l", "app.kubernetes.io/name=rocesniff", "-o", "json").stdout)["items"]

    def pod():
        [daemonset] = objects("daemonsets")
        return daemonset["spec"]["template"]["spec"]

    helm("install", "rocesniff", ROOT / "tools/packaging/chart", "--create-namespace")
    [daemon] = pod()["containers"]
    assert not daemon["securityContext"]["privileged"] and pod()["securityContext"]["runAsNonRoot"]
    assert daemon["resources"]["limits"] == {"cpu": "2250m", "memory": "2624Mi", "rdma/rdma_shared_device_a": "1"}

    kubectl("create", "serviceaccount", "default")  # The controller manager's job.
    manifest = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": pod()})
    kubectl("label", "namespace", "rocesniff", "pod-security.kubernetes.io/enforce=baseline")
    assert "violates PodSecurity" in kubectl("create", "--dry-run=server", "-f", "-", input=manifest, status=1).stderr
    kubectl("label", "namespace", "rocesniff", "pod-security.kubernetes.io/enforce=privileged", "--overwrite")
    kubectl("create", "--dry-run=server", "-f", "-", input=manifest)

    kubectl("apply", "-f", "-", input=yaml.dump_all(map(stand_in_crd, ["PodMonitor", "PrometheusRule"])))
    kubectl("wait", "--for=condition=Established", "crd", "--all")
    helm("upgrade", "rocesniff", chart, "--set", EVERYTHING, "--set", "devices.privileged=true,budgets.cpuCores=0.5,budgets.ports=1",
         "--set", "tls.secret=server,tls.clientCaSecret=clients,podMonitor.tlsConfig.serverName=rocesniff")  # fmt: skip
    [daemon] = pod()["containers"]
    assert "--cpu-budget=0.5" in daemon["args"] and daemon["resources"]["limits"] == {"cpu": "750m", "memory": "1224Mi"}
    [endpoint] = objects("podmonitors")[0]["spec"]["podMetricsEndpoints"]
    assert (endpoint["port"], endpoint["scheme"]) == (daemon["ports"][0]["name"], "https")

    rules = objects("prometheusrules")[0]["spec"]
    for name in ("recording.yml", "alerts.yml"):
        assert all(group in rules["groups"] for group in yaml.safe_load((MONITORING / "prometheus" / name).read_text())["groups"])
    (tmp_path / "rules.yml").write_text(yaml.dump(rules))
    run("promtool", "check", "rules", tmp_path / "rules.yml")
    dashboards = {name: json.loads(text) for name, text in objects("configmaps")[0]["data"].items()}
    assert dashboards == {f"rocesniff-{path.name}": json.loads(path.read_text()) for path in MONITORING.glob("grafana/*.json")}

    helm("rollback", "rocesniff", "1")
    assert "--cpu-budget=2" in pod()["containers"][0]["args"] and not objects("podmonitors")
    helm("uninstall", "rocesniff")
    assert not objects("daemonsets,podmonitors,prometheusrules,configmaps")


@pytest.mark.parametrize("values, complaint", [
    ("budgets.cpu=1", "cpu"),
    ("settings.cpu-budget=4", "settings.cpu-budget is set by the chart"),
    ("tls.clientCaSecret=clients", "needs tls.secret"),
    ("tls.secret=server,podMonitor.enabled=true", "needs podMonitor.tlsConfig"),
    ("devices.resources=null", "could open no RDMA device"),
])  # fmt: skip
def test_values_that_cannot_work_are_refused(chart, values, complaint):
    assert complaint in run("helm", "template", chart, "--set", values, status=1).stderr


def test_settings_as_yaml_has_them_reach_the_daemon(chart):
    values = "budgets: {maxFlows: 2000000}\nsettings: {guard: off, no-files: true, exclude: [mlx5_6, mlx5_7], filter: 'not host 192.0.2.9'}"
    [daemon] = yaml.safe_load(run("helm", "template", chart, "-f", "-", input=values).stdout)["spec"]["template"]["spec"]["containers"]
    assert {"--max-flows=2000000", "--guard=false", "--exclude=mlx5_6", "--exclude=mlx5_7"} <= set(daemon["args"])
    run(ROCESNIFFD, "--check-config", *daemon["args"][1:])
    assert daemon["image"].endswith(":" + run(ROCESNIFFD, "--version").stdout.split()[1])
