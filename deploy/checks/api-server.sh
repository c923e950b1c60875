# A Kubernetes API server on loopback, with no nodes: it judges manifests and runs nothing.

api_server_pids=()

# start_api_server FOLDER, and point kubectl and helm at it.
start_api_server() {
  local folder=$1 api etcd peer token
  read -r api etcd peer < <(node -e '
    const servers = [0, 1, 2].map(() => net.createServer().listen(0, "127.0.0.1").unref())
    Promise.all(servers.map((server) => events.once(server, "listening")))
      .then(() => console.log(servers.map((server) => server.address().port).join(" ")))')
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$folder/tokens.csv"
  openssl ecparam -genkey -name prime256v1 -noout -out "$folder/accounts.key"

  etcd --data-dir "$folder/etcd" --unsafe-no-fsync --log-level error \
    --listen-client-urls "http://127.0.0.1:$etcd" --advertise-client-urls "http://127.0.0.1:$etcd" \
    --listen-peer-urls "http://127.0.0.1:$peer" >"$folder/etcd.log" 2>&1 &
  api_server_pids+=($!)
  kube-apiserver --etcd-servers "http://127.0.0.1:$etcd" --cert-dir "$folder" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$api" --endpoint-reconciler-type none \
    --service-cluster-ip-range 10.0.0.0/24 --token-auth-file "$folder/tokens.csv" --authorization-mode RBAC \
    --service-account-issuer https://127.0.0.1 --service-account-key-file "$folder/accounts.key" \
    --service-account-signing-key-file "$folder/accounts.key" >"$folder/api-server.log" 2>&1 &
  api_server_pids+=($!)

  export KUBECONFIG=$folder/kubeconfig KUBECACHEDIR=$folder/cache
  cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: local
contexts: [{ name: local, context: { cluster: local, user: admin } }]
clusters: [{ name: local, cluster: { server: "https://127.0.0.1:$api", certificate-authority: apiserver.crt } }]
users: [{ name: admin, user: { token: "$token" } }]
END
  for _ in {1..90}; do
    sleep 2
    kubectl get --raw /readyz >/dev/null 2>&1 && return
  done
  tail "$folder"/*.log >&2
  return 1
}

stop_api_server() {
  ((${#api_server_pids[@]} > 0)) || return 0
  kill -KILL "${api_server_pids[@]}" || true
  wait "${api_server_pids[@]}" 2>/dev/null || true
  api_server_pids=()
}
