#!/usr/bin/env bash
# Usage: formats.sh PROA
# Writes the fixtures of the format that a proa program has. Their keys protect nothing.
set -euo pipefail
proa=$1 out=$(dirname "$(realpath "$0")") dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
kubectl() { "$proa" kubectl --data-dir "$dir" "$@"; }

"$proa" server --data-dir "$dir" --listen 127.0.0.1:0 --simulate 1 &
server=$!
for _ in $(seq 100); do kubectl get --raw /readyz 2>/dev/null && break || sleep 0.1; done
kubectl create secret generic s --from-literal k=hush
"$proa" secrets rotate-key --data-dir "$dir"
kubectl create service clusterip s --clusterip 10.96.0.99 --tcp 80
kubectl create deployment d --image i --replicas 2
kubectl rollout status deployment/d
kubectl create -f - <<'END'
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.fixture.test}
spec:
  group: fixture.test
  scope: Cluster
  names: {plural: things, kind: Thing}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}]
END
kubectl create -f - <<<'{"apiVersion": "fixture.test/v1", "kind": "Thing", "metadata": {"name": "t"}, "size": 7}'

format=$(sed -n 's/.*"format": \([0-9]*\).*/\1/p' "$dir/proa.json")
[ "$format" -lt 3 ] || "$proa" snapshot save --data-dir "$dir" "$out/format-$format.snapshot"
kill "$server" && wait
tar -C "$dir" --owner 0 --group 0 --numeric-owner -czf "$out/format-$format.tar.gz" .
