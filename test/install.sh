#!/usr/bin/env bash
# Installs from an archive and with `go install` in a fresh clone, and runs a cluster with each.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git clone -q "file://$project" "$scratch/clone"
cd "$scratch/clone"
CGO_ENABLED=0 GOBIN=$scratch/installed go install ./cmd/...
platform=$(go env GOOS)/$(go env GOARCH)
make -s dist VERSION=v0.0.0-test PLATFORMS="$platform"
(cd dist && sha256sum --check --quiet SHA256SUMS)
tar -xzf dist/miniplane-v0.0.0-test-*.tar.gz -C "$scratch"
cd "$scratch"
rm -rf clone

# try FOLDER VERSION runs the programs in a folder as a new user, from an empty home.
try() (
	HOME=$(mktemp -d "$scratch/home.XXXXXX")
	export HOME PATH=$1:$PATH
	unset MINIPLANE_DIR
	cd "$HOME"
	miniplane version | grep "^miniplane $2"
	minictl version | grep "^minictl $2"
	miniplane up --listen 127.0.0.1:0 --dns-listen 127.0.0.1:0 >/dev/null &
	cluster=$!
	trap 'kill $cluster; wait $cluster' EXIT
	until [[ -f .miniplane/kubeconfig ]]; do
		kill -0 $cluster
		sleep 0.05
	done
	minictl create deployment web --image=nginx --replicas=3
	minictl rollout status deployment/web --timeout=60s
)
try "$scratch/installed" '\(devel\|v\)'
try "$scratch"/miniplane-v0.0.0-test-*/ v0.0.0-test
