#!/usr/bin/env bash
# Calls a real server from clients that share no code with it: grpcurl, and Python on stubs made from the protos.
# Then calls `veil proxy` with the manual's programs, and with Triton's and KServe's clients.
# It needs a built checkout, micromamba, curl and a JDK. Python runs in $VEIL_VENV, or else training/.venv.
set -euo pipefail
cd "$(dirname "$0")/../.."

bash test/support/install-tools.sh grpcurl
venv=${VEIL_VENV:-training/.venv}
[[ -x $venv/bin/python ]] || python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable 'training[clients]'

# KServe pins its own gRPC and NumPy, so it has an environment to itself.
callers=build/inference-python
install_callers() {
  [[ -x $callers/bin/python ]] || python3 -m venv --without-pip $callers
  "$venv/bin/python" -m pip --python $callers/bin/python install --quiet --disable-pip-version-check --no-compile \
    'tritonclient[http,grpc]' kserve pillow
}
install_callers &
installing=$!

scratch=$(mktemp -d)
VEIL_TOKEN=$(openssl rand -hex 16)
export VEIL_TOKEN
echo "other-client $VEIL_TOKEN" >"$scratch/tokens"
node dist/cli/main.js serve --models examples/models --listen 127.0.0.1:0 --data-dir "$scratch/data" \
  --tokens-file "$scratch/tokens" 2>"$scratch/log" &
server=$!
trap 'kill ${proxy-} $server && wait; rm -rf "$scratch"' EXIT
# listening PID LOG FIELD: an address from the log, once the process has written it.
listening() {
  until grep -s '"msg":"listening"' "$2" | grep -oP "\"$3\":\"\\K[^\"]+"; do
    kill -0 "$1" || { cat "$2" >&2; return 1; }
    sleep 0.5
  done
}
address=$(listening $server "$scratch/log" address)

passed=0
# expect TEXT COMMAND...: the command prints the text, whatever its status.
expect() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output == *"$1"* ]] || { echo "Expected \"$1\" from \"${*:2}\", and got: $output" >&2; exit 1; }
  passed=$((passed + 1))
}
grpcurl() { build/tools/bin/grpcurl -plaintext -max-time 120 -H "authorization: Bearer $VEIL_TOKEN" "$@"; }
# call METHOD MESSAGE...
call() { printf '%s\n' "${@:2}" | grpcurl -d @ "$address" "$1"; }
model() { node -p "JSON.stringify(require('./examples/models/$1/model.json'), ['name', 'version'])"; }
zeros() { head -c "$1" /dev/zero | base64 -w0; }

for service in Models KeyExchange PhoenixInference CspsInference; do
  expect "veil.v1.$service" grpcurl "$address" list
  expect "service $service {" grpcurl "$address" describe "veil.v1.$service"
done
expect 'key_sets = 5;' grpcurl "$address" describe veil.v1.PredictHeader
expect '"status": "SERVING"' call grpc.health.v1.Health/Check '{"service": "readiness"}'
expect '"name": "mnist-phoenix"' call veil.v1.Models/ListModels '{}'
expect '"binding": "BINDING_UNIT"' call veil.v1.Models/DescribeModel '{"name": "mnist-csps"}'
VEIL_TOKEN=wrong expect Unauthenticated call veil.v1.Models/ListModels '{}'

# described EXPRESSION: JSON of an expression over the Phoenix model's description, which is `model`.
described() {
  call veil.v1.Models/DescribeModel '{"name": "mnist-phoenix"}' |
    node -p "const { model } = JSON.parse(require('fs').readFileSync(0)); JSON.stringify($1)"
}
phoenix=$(described '{ name: model.name, version: model.version, plan: model.phoenix.plan }')
keys=$(described model.phoenix.encryption.keys)
upload=\"$(openssl rand -hex 16)\"
key_set=\"$(openssl rand -hex 32)\"
digest=\"$(head -c 8M /dev/zero | sha256sum | cut -c -64)\"
upload_first_part() {
  {
    echo "{\"header\": {\"model\": $phoenix, \"keys\": $keys, \"upload_id\": $upload, \"digest\": $digest}}"
    for _ in {1..16}; do echo "{\"chunk\": \"$(zeros 512K)\"}"; done
  } | grpcurl -d @ "$address" veil.v1.KeyExchange/UploadKeyPart
}
expect '{}' upload_first_part
expect '"8388608"' call veil.v1.KeyExchange/GetKeySetStatus "{\"upload_id\": $upload}"
expect 'Code: FailedPrecondition' call veil.v1.KeyExchange/CommitKeySet \
  "{\"model\": $phoenix, \"keys\": $keys, \"upload_id\": $upload, \"key_set_id\": $key_set}"
expect '{}' call veil.v1.KeyExchange/DeleteKeySet "{\"upload_id\": $upload}"
expect KEY_SET_STATE_ABSENT call veil.v1.KeyExchange/GetKeySetStatus "{\"upload_id\": $upload}"
expect 'Code: FailedPrecondition' call veil.v1.PhoenixInference/Predict \
  "{\"header\": {\"model\": $phoenix, \"key_sets\": [{\"id\": $key_set, \"keys\": $keys}]}}"
expect '"tensor": "' call veil.v1.CspsInference/Infer \
  "{\"model\": $(model mnist-csps), \"frames\": [{\"id\": 7, \"tensor\": \"$(zeros $((2 * 28 * 28)))\"}]}"

"$venv/bin/python" -m grpc_tools.protoc -I proto --python_out="$scratch" --grpc_python_out="$scratch" proto/veil/v1/*.proto
python_client() { PYTHONPATH=$scratch "$venv/bin/python" training/clients/csps.py "$address" "$@"; }
# Under `unit` the answer depends a little on the secret, so each digit goes nine times and the most votes win.
commonest() { sort | uniq -c | sort -k2,2 -k1,1nr | awk '!seen[$2]++ { print $2, $3 }'; }
vote() { python_client "examples/heads/$1.onnx" $(for _ in {1..9}; do echo examples/digits/?.png; done) "${@:2}" | commonest; }
right=$(for digit in {0..9}; do echo "examples/digits/$digit.png $digit"; done)
expect 'unit binding' python_client examples/heads/mnist-csps.onnx examples/digits/7.png
expect "$right" vote mnist-csps --accept-leak
expect "$right" vote mnist-csps-phase

node dist/cli/main.js proxy --server "$address" --key-dir "$scratch/keys" --http-listen 127.0.0.1:0 \
  --grpc-listen 127.0.0.1:0 --head examples/heads/mnist-csps-phase.onnx --ensemble 9 2>"$scratch/proxy-log" &
proxy=$!
http=$(listening $proxy "$scratch/proxy-log" httpAddress)
grpc=$(listening $proxy "$scratch/proxy-log" grpcAddress)
# manual LANGUAGE FILE: saves the manual's block in that language, for this proxy's port.
manual() { sed -n "/^\`\`\`$1 proxy$/,/^\`\`\`$/p" docs/proxy.md | sed "/^\`/d; s/localhost:8000/$http/" >"$scratch/$2"; }
wait $installing
manual sh predict.sh
manual python predict.py
manual java Predict.java
label='"name":"label","datatype":"BYTES","shape":[1],"data":["7"]'
expect "$label" bash "$scratch/predict.sh"
expect "[b'3' b'7']" $callers/bin/python "$scratch/predict.py"
expect "$label" java "$scratch/Predict.java"
for client in triton kserve; do
  expect 'Both protocols pass' $callers/bin/python -B test/clients/with_$client.py "$http" "$grpc"
done

echo "clients: $passed passed, 0 failed"
