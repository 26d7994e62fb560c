# Three control nodes. `make demo-compose-ha` starts the first, and hands its token to the others,
# which need it only once.
name: miniplane-ha

x-node: &node
  image: miniplane:local
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  healthcheck:
    test: [CMD, miniplane, probe, "https://127.0.0.1:6443/readyz"]
    interval: 2s
    start_period: 1m

x-flags:
- &listen --listen=0.0.0.0:6443
- &hosts --allow-hosts=control-1,control-2,control-3
- &server --server=https://control-1:6443
- &token --token=${MINIPLANE_JOIN_TOKEN:-}

services:
  control-1:
    <<: *node
    hostname: control-1
    command: [up, *listen, --kubelet-listen=control-1:10250, *hosts]
    ports: ["127.0.0.1:7441:6443"]
    volumes: [control-1:/data]
  control-2:
    <<: *node
    hostname: control-2
    command: [join, --control-plane, --name=control-2, *server, *token, *listen, --kubelet-listen=control-2:10250, *hosts]
    ports: ["127.0.0.1:7442:6443"]
    volumes: [control-2:/data]
  control-3:
    <<: *node
    hostname: control-3
    command: [join, --control-plane, --name=control-3, *server, *token, *listen, --kubelet-listen=control-3:10250, *hosts]
    ports: ["127.0.0.1:7443:6443"]
    volumes: [control-3:/data]

volumes:
  control-1:
  control-2:
  control-3:
