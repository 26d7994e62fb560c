#!/usr/bin/env bash
# Starts a cluster in containers, walks the four flows, and then does without one container.
# With the argument "ha" it is three control nodes, and otherwise the four parts.
set -euo pipefail
cd "$(dirname "$0")/../.."
export MINIPLANE_DIR=$PWD/dist/compose
mkdir -p "$MINIPLANE_DIR"
run() {
	printf '\n$ %s\n' "$*"
	"$@"
}

# Copies a container's kubeconfig out, with the published ports for the containers' names.
fetch_kubeconfig() {
	docker compose cp "$1:/data/kubeconfig" - | tar -xO |
		(umask 077 && sed -E "s/apiserver:6443/127.0.0.1:${MINIPLANE_PORT:-7440}/; s/control-([0-9]):6443/127.0.0.1:744\1/" >"$MINIPLANE_DIR/kubeconfig")
}

if [[ ${1:-} == ha ]]; then
	export COMPOSE_FILE=examples/compose/three-control-nodes.yaml
	victim=control-2
	if [[ -z $(docker compose ps --all --quiet control-3) ]]; then
		run docker compose up --wait control-1
		MINIPLANE_JOIN_TOKEN=$(docker compose exec -T control-1 minictl token create --control-plane | sed -E 's/.*--token ([^ ]+).*/\1/')
		export MINIPLANE_JOIN_TOKEN
	fi
	run docker compose up --wait
	fetch_kubeconfig $victim
	run minictl members
else
	export COMPOSE_FILE=compose.yaml
	victim=scheduler
	run docker compose up --wait
	fetch_kubeconfig apiserver
fi

examples/demo/flows.sh

printf '\n\n=== Without the container %s\n' $victim
run docker compose stop $victim
run minictl create deployment survivor --image=nginx:1.27 --replicas=2
if [[ $victim == scheduler ]]; then
	run minictl wait deployment/survivor --for='jsonpath={.status.replicas}=2' --timeout=60s
	run minictl get pods
	run docker compose up --wait
	run minictl rollout status deployment/survivor --timeout=60s
else
	run minictl rollout status deployment/survivor --timeout=60s
	run minictl members
	run docker compose up --wait
fi
run minictl delete deployment survivor

printf '\nThe cluster runs on. To use it: export MINIPLANE_DIR=%s\n' "$MINIPLANE_DIR"
printf 'To remove it: docker compose -f %s down --volumes\n' "$COMPOSE_FILE"
