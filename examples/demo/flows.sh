#!/usr/bin/env bash
# Walks create, query, update and delete on the cluster that minictl finds.
# shellcheck disable=SC2016 # each command is printed as it is written, and then run
set -euo pipefail
cd "$(dirname "$0")"

heading() { printf '\n\n=== %s\n' "$1"; }

run() {
	printf '\n$ %s\n' "$1"
	eval "$1"
}

# Prints the lines that the trace has gained since it was last shown.
shown=1
trace() {
	local lines
	lines=$(minictl trace deployment/web)
	printf '\n$ minictl trace deployment/web\n'
	sed -n "1p;$((shown + 1)),\$p" <<<"$lines"
	shown=$(wc -l <<<"$lines")
}

run 'eval "$(minictl env)"'
run 'api() { curl -fsS --noproxy "*" --cacert "$MINIPLANE_CACERT" -H "Authorization: Bearer $MINIPLANE_TOKEN" "$MINIPLANE_SERVER$1" "${@:2}"; }'
run 'minictl get nodes'

heading 'Create: apiserver, etcd, controllers, scheduler, kubelet, endpoints'
run 'minictl apply -f web.yaml'
run 'minictl rollout status deployment/web --timeout=60s'
trace
run 'minictl wait endpoints/web --for=jsonpath="{.subsets[0].addresses[1].ip}" --timeout=60s 2>/dev/null'
run 'minictl trace service/web'

heading 'Query: stored objects come from the store, and live state from the kubelet'
run 'minictl get pods -o wide'
run 'api /apis/apps/v1/namespaces/default/deployments/web/scale'
run 'minictl logs deployment/web'
run 'minictl top pod'

heading 'Update: a new ReplicaSet grows while the old one shrinks'
run 'minictl set image deployment/web nginx=nginx:1.28'
run 'minictl rollout status deployment/web --timeout=60s'
trace
run 'minictl rollout history deployment/web'

heading 'Delete: each pod is marked, stopped by its kubelet, and only then removed'
run 'api /apis/apps/v1/namespaces/default/deployments/web -X DELETE'
run 'minictl wait pod -l app=web --for=delete --timeout=60s'
trace
run 'minictl delete service/web'
run 'minictl get deployments,replicasets,pods'
