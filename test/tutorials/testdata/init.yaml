apiVersion: v1
kind: Pod
metadata: {name: site}
spec:
  initContainers:
  - name: wait
    image: busybox:1.28
    command: [sh, -c, "until nslookup db.$(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace).svc.cluster.local; do echo no db yet; sleep 2; done"]
  - name: write
    image: busybox:1.28
    command: [sh, -c, "echo prepared > /work/index.html"]
    volumeMounts: [{name: pages, mountPath: /work}]
  containers:
  - {name: web, image: nginx, volumeMounts: [{name: pages, mountPath: /usr/share/nginx/html}]}
  volumes: [{name: pages, emptyDir: {}}]
