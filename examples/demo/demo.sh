#!/usr/bin/env bash
# Starts a cluster as four processes in a temporary folder, and walks the four flows on it.
set -euo pipefail

MINIPLANE_DIR=$(mktemp -d)
export MINIPLANE_DIR

printf '$ miniplane up --processes\n'
miniplane up --processes --listen 127.0.0.1:0 --dns-listen 127.0.0.1:0 >"$MINIPLANE_DIR/output" &
cluster=$!
trap 'kill $cluster 2>/dev/null; wait $cluster || true; rm -rf "$MINIPLANE_DIR"' EXIT
until grep -q 'is ready' "$MINIPLANE_DIR/output"; do
	kill -0 $cluster
	sleep 0.05
done
grep -E 'is process|API' "$MINIPLANE_DIR/output"

"$(dirname "$0")/flows.sh"
