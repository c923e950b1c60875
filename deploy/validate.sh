#!/usr/bin/env bash
# Checks everything under deploy/ as far as that goes without a Docker engine or a cluster.
# It needs a built checkout, root, micromamba, pip, Go and OpenSSL, and listens only on loopback.
# Usage: deploy/validate.sh [--image]. With --image it also follows the Dockerfile's steps, which takes minutes.
set -euo pipefail
cd "$(dirname "$0")/.."

bash test/support/install-tools.sh helm docker-compose kube-apiserver kubectl etcd envoy weed bwrap
PATH=$PWD/build/tools/bin:$PATH
scratch=$(mktemp -d)
source deploy/checks/api-server.sh
trap 'stop_api_server; rm -rf "$scratch"' EXIT

chart=deploy/helm/veil
proxy_config=build/tools/bin/veil-proxy-config
go build -C deploy/checks/schemas -o "$PWD/$proxy_config"

# refuses MESSAGE COMMAND...
refuses() {
  local output
  if output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
    echo "Expected \"${*:2}\" to fail with \"$1\", and got: $output" >&2
    return 1
  fi
}

echo '== Dockerfile'
npx --yes dockerfile-utils@0.16.3 lint deploy/Dockerfile

echo '== Compose and Envoy'
VEIL_TOKEN=token S3_SECRET=secret docker-compose -f deploy/compose/compose.yaml config >"$scratch/compose.yaml"
envoy --mode validate --log-level warn --config-path deploy/compose/envoy.yaml

echo '== Helm, against a Kubernetes API server with the definitions of Istio'
start_api_server "$scratch"
istio=$(go list -C deploy/checks/schemas -m -f '{{.Dir}}' istio.io/api)
kubectl create -f "$istio/kubernetes/customresourcedefinitions.gen.yaml" >/dev/null
kubectl wait --for=condition=Established --timeout=120s crd --all >/dev/null
kubectl create namespace veil
kubectl label namespace veil pod-security.kubernetes.io/warn=restricted
admit() { kubectl create --dry-run=server --validate=strict --warnings-as-errors -f - "$@"; }
for values in deploy/checks/values/*.yaml; do
  manifests=$scratch/$(basename "$values")
  helm lint --quiet --strict --kube-version 1.30.0 $chart -f "$values"
  helm template veil $chart --namespace veil -f "$values" | tee "$manifests" | admit
done
sed 's/httpHeaderName/headerName/' "$scratch/mesh.yaml" | refuses 'unknown field' admit
sed 's/Escalation: false/Escalation: true/' "$scratch/mesh.yaml" | refuses PodSecurity admit
# To Kubernetes, the sidecar's settings are only text.
helm template veil $chart -f deploy/checks/values/mesh.yaml --show-only templates/deployment.yaml |
  kubectl create --dry-run=client -f - -o 'jsonpath={.spec.template.metadata.annotations.proxy\.istio\.io/config}' |
  $proxy_config

echo '== The sidecar, against the same'
admit --namespace veil <deploy/sidecar/app.yaml
sed 's/Escalation: false/Escalation: true/' deploy/sidecar/app.yaml | refuses PodSecurity admit --namespace veil

echo '== What the manifests must say'
# says VALUES KIND JSONPATH EXPECTED
says() {
  local found
  found=$(kubectl create --dry-run=client -f "$scratch/$1.yaml" -o "jsonpath={.kind} $3{'\n'}" | sed -n "s/^$2 //p")
  [[ $found == "$4" ]] || { echo "$2 has \"$found\" at $3, and should have \"$4\"." >&2; return 1; }
}
says mesh DestinationRule '{.spec.trafficPolicy.loadBalancer.localityLbSetting.enabled}' false
says mesh DestinationRule '{.spec.trafficPolicy.outlierDetection.consecutive5xxErrors}' 3
says mesh NetworkPolicy '{.spec.egress[1].ports[*].port}' 443
says gateway NetworkPolicy '{.spec.egress[1].ports[*].port}' '8333 443 6379'
says mesh NetworkPolicy '{.spec.egress[2]..cidr} {.spec.egress[2]..port}' '169.254.170.23/32 fd00:ec2::23/128 80'
says gateway NetworkPolicy '{..cidr}' ''
says gateway Deployment '{..env[?(@.name=="VEIL_TRUST_MESH_TLS")].value}' true
says tokens-no-mesh Deployment '{..env[?(@.name=="VEIL_TRUST_MESH_TLS")].value}' ''
says gateway Deployment '{..env[?(@.name=="VEIL_BUDGET_STORE")].valueFrom.secretKeyRef.name}' veil-budgets
says mesh Deployment '{..env[?(@.name=="VEIL_MODEL_ACCESS")].value}' /etc/veil/access/model-access
says mesh Service '{.spec.ports[*].port}' 50051
says gateway Service '{.spec.ports[*].name}' 'grpc http-web'
says gateway NetworkPolicy '{.spec.ingress[0].ports[*].port}' '50051 50052'
says gateway VirtualService '{.spec.http[*].route[0].destination.port.number}' '50052 50051 50051'
says gateway DestinationRule '{..consistentHash.httpQueryParameterName}' keyset
says gateway Deployment '{..env[?(@.name=="VEIL_WEB_ORIGIN")].value}' https://app.example.com,https://admin.example.com

echo '== Values that the chart must refuse'
with() { helm template veil $chart -f deploy/checks/values/mesh.yaml --set "$1"; }
refuses 'Say who may call' with auth.meshIdentity=false
refuses 'could claim any identity' with istio.enabled=false
refuses 'would be one caller' with 'istio.gateways={edge},istio.hosts={veil.example.com}'
refuses 'issuer and audience' with auth.jwt.jwksUrl=https://login.example.com/jwks.json
refuses 'Tokens would travel' with auth.meshIdentity=false,istio.enabled=false,auth.tokensSecret=veil-tokens
refuses 'has no TLS' with auth.jwt.jwksUrl=http://login.example.com/jwks,auth.jwt.issuer=login,auth.jwt.audience=veil
refuses 'has no TLS' with keyStore.endpoint=http://s3.example.com
refuses 'Choose one' with tls.secret=veil-tls
refuses 'needs tls.secret' with tls.mutual=true
refuses 'go together' with 'istio.hosts={veil.example.com}'
refuses 'a whole budget' with budget.perCaller=1000/day
refuses 'a whole budget' with settings.caller-budget=1000/day
refuses 'needs web.enabled' with 'web.origins={https://app.example.com}'
refuses 'does not match pattern' with 'web.enabled=true,web.origins={https://app.example.com/page}'
refuses 'Set keyStore.url' with keyStore.url=
for endpoint in http://s3:80 http://s3.storage https://s3.storage.svc.cluster.local/; do
  refuses podPorts.keyStore with keyStore.endpoint=$endpoint
done
refuses podPorts.jwks with auth.jwt.jwksUrl=http://login.auth.svc/jwks,auth.jwt.issuer=login,auth.jwt.audience=veil
refuses meshidentity with auth.meshidentity=true

echo '== Every VEIL_* variable is one that the server reads'
node dist/cli/main.js serve --help >"$scratch/help"
for variable in $(grep -ohE '\bVEIL_[A-Z0-9_]+' deploy/Dockerfile "$scratch"/*.yaml | sort -u); do
  grep -qw "$variable" "$scratch/help" || { echo "veil serve does not read $variable." >&2; exit 1; }
done
stop_api_server

echo '== In sandboxes'
checks=(compose.check sidecar.check)
if [[ ${1-} == --image ]]; then checks+=(image.check); fi
npx vitest run --config test/deploy/vitest.config.ts "${checks[@]}"
echo 'deploy/ is valid.'
