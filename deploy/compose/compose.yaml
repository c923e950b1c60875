# Two replicas behind Envoy, with their key sets in S3. docs/operator.md has the commands.
name: veil

x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: veil
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it to a random string}

services:
  envoy:
    image: envoyproxy/envoy:v1.39.0
    # Tokens cross these ports in the clear, so they stay on loopback until the listeners have TLS.
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:50052:50052"]
    volumes: ["./envoy.yaml:/etc/envoy/envoy.yaml:ro"]
    networks: [front]
    depends_on: [veil]
    restart: unless-stopped

  veil:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    deploy:
      replicas: 2
      resources:
        limits:
          # The default caches of keys and weights, paused predictions, and the processes themselves.
          memory: 3g
    environment:
      <<: *s3-credentials
      AWS_REGION: us-east-1
      VEIL_KEY_STORE: s3://veil/keys
      VEIL_S3_ENDPOINT: http://s3:8333
      VEIL_TOKENS_FILE: /tokens
      # Envoy and S3 reach the replicas without TLS, over networks that never leave this machine.
      VEIL_TRUST_MESH_TLS: "true"
      # The default follows the machine's cores, and each worker has its own cache of weights.
      VEIL_WORKERS: 1
      VEIL_WEB_LISTEN: 0.0.0.0:50052
      # No page can connect until this names it.
      VEIL_WEB_ORIGIN: ${VEIL_WEB_ORIGIN:-}
      # Time for Envoy to fail two health checks.
      VEIL_DRAIN_DELAY_SECONDS: 5
    configs: [tokens]
    networks: [front, storage]
    depends_on:
      bucket:
        condition: service_completed_successfully
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than the delay and --drain-seconds together.
    stop_grace_period: 35s
    restart: unless-stopped

  s3:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    command:
      - server
      - -s3
      - -ip=s3
      - -ip.bind=0.0.0.0
      - -master.telemetry=false
      # Volumes of up to 1 GiB that take room as they fill, and enough of them for --key-store-mb. By default there is
      # one for each free GiB, so on a small disk SeaweedFS's own log takes them all for a time.
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=256
      # The default is 1% of the disk, however large.
      - -volume.minFreeSpace=256MiB
    environment: *s3-credentials
    volumes: ["key-sets:/data"]
    networks: [storage]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      start_period: 60s
    restart: unless-stopped

  bucket:
    image: *seaweedfs
    entrypoint: [sh, -c, "echo s3.bucket.create -name veil | weed shell -master=s3:9333"]
    networks: [storage]
    depends_on:
      s3:
        condition: service_healthy

configs:
  tokens:
    content: |
      app ${VEIL_TOKEN:?set it to a random string}

networks:
  front:
  # SeaweedFS's other ports ask for no credentials.
  storage:
    internal: true

volumes:
  key-sets:
