# The four parts as containers, with two kubelets. `make demo-compose` builds the image and starts them.
name: miniplane

x-part: &part
  image: miniplane:local
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  # The apiserver writes each part's kubeconfig here.
  volumes: [data:/data]
  depends_on:
    apiserver: {condition: service_healthy}
  healthcheck: &health
    test: [CMD, miniplane, probe, "http://127.0.0.1:8080/healthz"]
    interval: 2s
    start_period: 1m

services:
  apiserver:
    <<: *part
    command: [apiserver, --listen=0.0.0.0:6443, --advertise-address=apiserver, "--allow-hosts=kubelet-1,kubelet-2"]
    ports: ["127.0.0.1:${MINIPLANE_PORT:-7440}:6443"]
    depends_on: {}
    healthcheck:
      <<: *health
      test: [CMD, miniplane, probe, "https://127.0.0.1:6443/readyz"]
  scheduler:
    <<: *part
    command: [scheduler, --kubeconfig=/data/scheduler.kubeconfig, --metrics-listen=127.0.0.1:8080]
  controllers:
    <<: *part
    command: [controllers, --kubeconfig=/data/controllers.kubeconfig, --metrics-listen=127.0.0.1:8080]
  kubelet-1:
    <<: *part
    hostname: kubelet-1
    command: [kubelet, --kubeconfig=/data/kubelet.kubeconfig, --metrics-listen=127.0.0.1:8080, --kubelet-listen=kubelet-1:10250]
  kubelet-2:
    <<: *part
    hostname: kubelet-2
    command:
    - kubelet
    - --kubeconfig=/data/kubelet.kubeconfig
    - --metrics-listen=127.0.0.1:8080
    - --kubelet-listen=kubelet-2:10250
    - --data-dir=/data/second
    - --hostname-override=second
    - --register-nodes=second-1

volumes:
  data:
