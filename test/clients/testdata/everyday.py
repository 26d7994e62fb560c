"""The everyday calls of the official Python client, against the cluster of $KUBECONFIG."""

import os
import tempfile
import unittest

from kubernetes import client, config, dynamic, utils, watch
from kubernetes.stream import stream

config.load_kube_config()
api = client.ApiClient()
core, apps, custom = client.CoreV1Api(api), client.AppsV1Api(api), client.CustomObjectsApi(api)
NS = "python"

MANIFEST = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {miniplane.dev/log: hello}}
    spec: {containers: [{name: app, image: "app:1"}, {name: side, image: "side:1"}]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}},
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
"""


def until(lister, done, *args, **options):
    """Returns the first object of a watch that is done."""
    for event in watch.Watch().stream(lister, *args, timeout_seconds=60, **options):
        if done(event["object"]):
            return event["object"]
    raise AssertionError("the watch ended first")


def running_pod(name):
    core.create_namespaced_pod(NS, client.V1Pod(
        metadata=client.V1ObjectMeta(name=name, annotations={"miniplane.dev/log": "hello"}),
        spec=client.V1PodSpec(containers=[client.V1Container(name="app", image="app:1")])))
    return until(core.list_namespaced_pod, lambda pod: pod.status.phase == "Running", NS, field_selector="metadata.name=" + name)


def setUpModule():
    core.create_namespace({"metadata": {"name": NS}})
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(MANIFEST)
        file.flush()
        utils.create_from_yaml(api, file.name, namespace=NS)
    until(apps.list_namespaced_deployment, lambda d: d.status.available_replicas == 1, NS)


class Everyday(unittest.TestCase):
    def refused(self, code, call, *args, **options):
        with self.assertRaises(client.ApiException) as caught:
            call(*args, **options)
        self.assertEqual(caught.exception.status, code)

    def test_version_and_discovery(self):
        self.assertEqual(client.VersionApi(api).get_code().minor, "34")
        self.assertEqual(client.CoreApi(api).get_api_versions().versions, ["v1"])
        self.assertIn("apps", [group.name for group in client.ApisApi(api).get_api_versions().groups])
        self.assertEqual(client.AppsApi(api).get_api_group().preferred_version.version, "v1")
        self.assertIn("pods/log", [r.name for r in core.get_api_resources().resources])
        self.assertIn("deployments", [r.name for r in apps.get_api_resources().resources])

    def test_every_list_fits_the_models(self):
        """The models refuse an object that lacks a required field."""
        lists = 0
        for name in dir(client):
            # This one demands an eventTime, which a kubelet's Events lack in Kubernetes too.
            if name.endswith(("V1Api", "V2Api")) and name != "EventsV1Api":
                group = getattr(client, name)(api)
                group.get_api_resources()
                for method in dir(group):
                    if method.startswith("list_") and "_namespaced_" not in method and not method.endswith("_http_info"):
                        with self.subTest(method):
                            self.assertIsInstance(getattr(group, method)().items, list)
                            lists += 1
        self.assertGreater(lists, 50)

    def test_create_read_replace_delete(self):
        made = core.create_namespaced_config_map(NS, {"metadata": {"name": "crud"}, "data": {"a": "1"}})
        self.refused(409, core.create_namespaced_config_map, NS, {"metadata": {"name": "crud"}})
        made.data["a"] = "2"
        self.assertEqual(core.replace_namespaced_config_map("crud", NS, made).data, {"a": "2"})
        self.refused(409, core.replace_namespaced_config_map, "crud", NS, made)
        core.delete_namespaced_config_map("crud", NS, dry_run="All")
        self.assertEqual(core.read_namespaced_config_map("crud", NS, pretty="true").data, {"a": "2"})
        status = core.delete_namespaced_config_map("crud", NS, body=client.V1DeleteOptions())
        self.assertEqual((status.status, status.details.uid), ("Success", made.metadata.uid))
        self.refused(404, core.read_namespaced_config_map, "crud", NS)

    def test_what_deletes_answer(self):
        running_pod("doomed")
        self.assertEqual(core.delete_namespaced_pod("doomed", NS, grace_period_seconds=7).metadata.deletion_grace_period_seconds, 7)
        core.create_namespaced_service(NS, {"metadata": {"name": "doomed"}, "spec": {"ports": [{"port": 80}]}})
        self.assertEqual(core.delete_namespaced_service("doomed", NS).spec.ports[0].port, 80)
        core.create_namespaced_service_account(NS, {"metadata": {"name": "doomed"}})
        self.assertEqual(core.delete_namespaced_service_account("doomed", NS).metadata.name, "doomed")
        core.create_namespace({"metadata": {"name": "doomed"}})
        self.assertIn("Terminating", core.delete_namespace("doomed").status)
        core.create_namespaced_secret(NS, {"metadata": {"name": "doomed"}})
        self.assertEqual(core.delete_collection_namespaced_secret(NS, propagation_policy="Background").kind, "SecretList")
        self.assertEqual(core.list_namespaced_secret(NS).items, [])

    def test_patches(self):
        side = {"spec": {"template": {"spec": {"containers": [{"name": "side", "image": "side:2"}]}}}}
        images = lambda d: [c.image for c in d.spec.template.spec.containers]
        self.assertEqual(images(apps.patch_namespaced_deployment("web", NS, side, dry_run="All")), ["app:1", "side:2"])
        self.assertTrue(apps.patch_namespaced_deployment("web", NS, [{"op": "add", "path": "/spec/paused", "value": True}], dry_run="All").spec.paused)
        self.assertEqual(apps.patch_namespaced_deployment_scale("web", NS, {"spec": {"replicas": 2}}).spec.replicas, 2)
        deployments = dynamic.DynamicClient(api).resources.get(api_version="apps/v1", kind="Deployment")
        merged = deployments.patch(side, name="web", namespace=NS, content_type="application/merge-patch+json", dry_run="All")
        self.assertEqual(images(merged), ["side:2"])

    def test_dynamic_client(self):
        anything = dynamic.DynamicClient(api)
        maps = anything.resources.get(api_version="v1", kind="ConfigMap")
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "applied", "namespace": NS}, "data": {"a": "1"}}
        self.assertEqual(anything.server_side_apply(maps, body, field_manager="one").metadata.managedFields[0].manager, "one")
        body["data"]["a"] = "2"
        self.refused(409, anything.server_side_apply, maps, body, field_manager="two")
        self.assertEqual(anything.server_side_apply(maps, body, field_manager="two", force_conflicts=True).data.a, "2")
        self.assertEqual(next(maps.watch(namespace=NS, name="applied"))["object"].data.a, "2")
        self.assertEqual(maps.delete(name="applied", namespace=NS).status, "Success")
        self.assertEqual(anything.resources.get(api_version="example.com/v1", kind="Widget").name, "widgets")

    def test_custom_objects(self):
        where = ("example.com", "v1", NS, "widgets")
        custom.create_namespaced_custom_object(*where, {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"size": 1}})
        self.assertEqual(custom.patch_namespaced_custom_object(*where, "w", {"spec": {"size": 2}})["spec"], {"size": 2})
        self.assertEqual(custom.patch_namespaced_custom_object_status(*where, "w", {"status": {"ok": True}})["status"], {"ok": True})
        until(custom.list_namespaced_custom_object, lambda w: w["metadata"]["generation"] == 2, *where)
        self.assertEqual(custom.delete_namespaced_custom_object(*where, "w")["status"], "Success")
        self.assertTrue(custom.list_cluster_custom_object("metrics.k8s.io", "v1beta1", "nodes")["items"])

    def test_pages_and_a_watch_from_a_list(self):
        first = core.list_namespace(limit=1)
        second = core.list_namespace(limit=1, _continue=first.metadata._continue)
        self.assertLess(first.items[0].metadata.name, second.items[0].metadata.name)
        since = core.list_namespaced_config_map(NS).metadata.resource_version
        core.create_namespaced_config_map(NS, {"metadata": {"name": "seen", "labels": {"seen": "yes"}}})
        core.delete_namespaced_config_map("seen", NS)
        events = watch.Watch().stream(core.list_namespaced_config_map, NS, resource_version=since, label_selector="seen", allow_watch_bookmarks=True)
        self.assertEqual([next(events)["type"], next(events)["type"]], ["ADDED", "DELETED"])

    def test_logs(self):
        running_pod("logs")
        self.assertEqual(core.read_namespaced_pod_log("logs", NS, tail_lines=2), "hello\nready\n")
        lines = watch.Watch().stream(core.read_namespaced_pod_log, "logs", NS, tail_lines=1)
        self.assertEqual(next(lines), "ready")
        core.patch_namespaced_pod("logs", NS, {"metadata": {"annotations": {"miniplane.dev/ready": "false"}}})
        self.assertEqual(next(lines), "no longer ready")

    def test_exec(self):
        running_pod("shell")
        def run(*command, **options):
            return stream(client.CoreV1Api().connect_get_namespaced_pod_exec, "shell", NS, command=list(command), stdout=True, stderr=True, tty=False, **options)
        self.assertEqual(run("hostname", stdin=False), "shell\n")
        session = run("sh", stdin=True, _preload_content=False)
        session.write_stdin("echo out; echo err >&2\n")
        self.assertEqual((session.readline_stdout(timeout=60), session.readline_stderr(timeout=60)), ("out", "err"))
        session.write_stdin("exit 3\n")
        session.run_forever(timeout=60)
        self.assertEqual(session.returncode, 3)

    def test_subresources_and_reviews(self):
        running_pod("evicted")
        core.create_namespaced_pod_eviction("evicted", NS, client.V1Eviction(metadata=client.V1ObjectMeta(name="evicted")))
        core.create_namespaced_service_account(NS, {"metadata": {"name": "robot"}})
        token = core.create_namespaced_service_account_token("robot", NS, {"spec": {"audiences": []}}).status.token
        review = client.AuthenticationV1Api(api).create_token_review({"spec": {"token": token}})
        self.assertEqual(review.status.user.username, "system:serviceaccount:python:robot")
        asked = {"spec": {"resourceAttributes": {"verb": "get", "resource": "pods"}}}
        self.assertTrue(client.AuthorizationV1Api(api).create_self_subject_access_review(asked).status.allowed)
        rules = client.AuthorizationV1Api(api).create_self_subject_rules_review({"spec": {"namespace": NS}})
        self.assertFalse(rules.status.incomplete)

    def test_contexts(self):
        contexts, current = config.list_kube_config_contexts(os.environ["KUBECONFIG"])
        self.assertIn(current, contexts)


unittest.main(warnings="ignore")
