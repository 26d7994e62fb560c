// The everyday calls of the official JavaScript client, against the cluster of $KUBECONFIG.
const assert = require('node:assert/strict');
const { on, once } = require('node:events');
const { createInterface } = require('node:readline');
const { PassThrough } = require('node:stream');
const { text } = require('node:stream/consumers');
const { after, before, test } = require('node:test');
const k8s = require('@kubernetes/client-node');

const config = new k8s.KubeConfig();
config.loadFromDefault();
const core = config.makeApiClient(k8s.CoreV1Api);
const apps = config.makeApiClient(k8s.AppsV1Api);
const objects = k8s.KubernetesObjectApi.makeApiClient(config);
const namespace = 'javascript';
const as = (type) => k8s.setHeaderOptions('Content-Type', type);

// until resolves with the first object of a watch that is done.
async function until(path, query, done) {
  let watching;
  const found = await new Promise((resolve, reject) => {
    watching = new k8s.Watch(config).watch(path, query, (_, object) => done(object) && resolve(object), reject);
  });
  (await watching).abort();
  return found;
}

before(async () => {
  await core.createNamespace({ body: { metadata: { name: namespace } } });
  for (const object of k8s.loadAllYaml(`
{apiVersion: v1, kind: Pod, metadata: {name: shell, namespace: ${namespace}, annotations: {miniplane.dev/log: hello}}, spec: {containers: [{name: app, image: app}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: ${namespace}}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}, {name: side, image: "side:1"}]}}
`)) {
    await objects.create(object);
  }
  await until(`/api/v1/namespaces/${namespace}/pods`, { fieldSelector: 'metadata.name=shell' }, (pod) => pod.status.phase === 'Running');
});
after(() => core.deleteNamespace({ name: namespace }));

test('version, discovery and health', async () => {
  assert.equal((await config.makeApiClient(k8s.VersionApi).getCode()).minor, '34');
  assert.deepEqual((await config.makeApiClient(k8s.CoreApi).getAPIVersions()).versions, ['v1']);
  assert.ok((await config.makeApiClient(k8s.ApisApi).getAPIVersions()).groups.some((group) => group.name === 'apps'));
  assert.equal((await config.makeApiClient(k8s.AppsApi).getAPIGroup()).preferredVersion.version, 'v1');
  assert.ok((await apps.getAPIResources()).resources.some((resource) => resource.name === 'deployments'));
  assert.equal(await new k8s.Health(config).readyz({}), true);
});

test('create, read, replace and delete', async () => {
  const name = 'crud';
  const body = await core.createNamespacedConfigMap({ namespace, body: { metadata: { name }, data: { a: '1' } } });
  body.data.a = '2';
  await core.replaceNamespacedConfigMap({ namespace, name, body });
  await assert.rejects(core.replaceNamespacedConfigMap({ namespace, name, body }), { code: 409 });
  assert.deepEqual((await core.readNamespacedConfigMap({ namespace, name })).data, { a: '2' });
  assert.equal((await core.deleteNamespacedConfigMap({ namespace, name })).status, 'Success');
  await assert.rejects(core.readNamespacedConfigMap({ namespace, name }), { code: 404 });
  await core.createNamespacedService({ namespace, body: { metadata: { name }, spec: { ports: [{ port: 80 }] } } });
  assert.equal((await core.deleteNamespacedService({ namespace, name })).spec.ports[0].port, 80);
  await core.createNamespacedSecret({ namespace, body: { metadata: { name } } });
  await core.deleteCollectionNamespacedSecret({ namespace });
  assert.deepEqual((await core.listNamespacedSecret({ namespace })).items, []);
});

test('every type of patch', async () => {
  const side = { spec: { template: { spec: { containers: [{ name: 'side', image: 'side:2' }] } } } };
  const images = async (body, options, more) => {
    const patched = await apps.patchNamespacedDeployment({ namespace, name: 'web', body, dryRun: 'All', ...more }, options);
    return patched.spec.template.spec.containers.map((container) => container.image);
  };
  assert.deepEqual(await images([{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'app:2' }]), ['app:2', 'side:1']);
  assert.deepEqual(await images(side, as(k8s.PatchStrategy.MergePatch)), ['side:2']);
  assert.deepEqual(await images(side, as(k8s.PatchStrategy.StrategicMergePatch)), ['app:1', 'side:2']);
  const applied = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web', namespace }, ...side };
  const apply = (force) => objects.patch(applied, undefined, 'All', 'script', force, k8s.PatchStrategy.ServerSideApply);
  await assert.rejects(apply(false), { code: 409 });
  assert.equal((await apply(true)).spec.template.spec.containers[1].image, 'side:2');
});

test('objects of any kind', async () => {
  const object = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'robot', namespace } };
  await objects.create(object);
  await objects.patch({ ...object, automountServiceAccountToken: false });
  assert.equal((await objects.read(object)).automountServiceAccountToken, false);
  assert.ok((await objects.list('v1', 'ServiceAccount', namespace)).items.some((item) => item.metadata.name === 'robot'));
  await objects.delete(object);
  await assert.rejects(objects.read(object), { code: 404 });
});

test('an informer', async () => {
  const labelSelector = 'seen';
  const informer = k8s.makeInformer(config, `/api/v1/namespaces/${namespace}/configmaps`, () => core.listNamespacedConfigMap({ namespace, labelSelector }), labelSelector);
  const next = (verb) => new Promise((resolve) => informer.on(verb, resolve));
  const [added, updated, deleted] = ['add', 'update', 'delete'].map(next);
  await informer.start();
  const body = { metadata: { name: 'seen', labels: { seen: 'yes' } } };
  await core.createNamespacedConfigMap({ namespace, body });
  await core.replaceNamespacedConfigMap({ namespace, name: 'seen', body: { ...body, data: { a: '1' } } });
  await core.deleteNamespacedConfigMap({ namespace, name: 'seen' });
  assert.deepEqual([(await added).data, (await updated).data, (await deleted).metadata.name], [undefined, { a: '1' }, 'seen']);
  await informer.stop();
});

test('exec', async () => {
  const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
  const status = new Promise((resolve, reject) => {
    new k8s.Exec(config).exec(namespace, 'shell', 'app', ['sh', '-c', 'cat; echo err >&2; exit 3'], stdout, stderr, stdin, false, resolve).catch(reject);
  });
  stdin.end('in\n');
  assert.equal((await status).details.causes[0].message, '3');
  assert.deepEqual([await text(stdout), await text(stderr)], ['in\n', 'err\n']);
});

test('usage', async () => {
  assert.equal((await new k8s.Metrics(config).getPodMetrics(namespace)).kind, 'PodMetricsList');
  assert.ok((await k8s.topNodes(core)).length > 0);
});

test('logs', async () => {
  assert.equal(await core.readNamespacedPodLog({ namespace, name: 'shell', tailLines: 2 }), 'hello\nready\n');
  const log = new PassThrough();
  const lines = on(createInterface(log), 'line');
  await new k8s.Log(config).log(namespace, 'shell', 'app', log, { follow: true, tailLines: 1 });
  assert.deepEqual((await lines.next()).value, ['ready']);
  const ended = once(log, 'end');
  const body = { metadata: { annotations: { 'miniplane.dev/ready': 'false' } } };
  await core.patchNamespacedPod({ namespace, name: 'shell', body }, as(k8s.PatchStrategy.MergePatch));
  assert.deepEqual((await lines.next()).value, ['no longer ready']);
  await core.deleteNamespacedPod({ namespace, name: 'shell' });
  await ended;
});
