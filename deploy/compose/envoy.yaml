overload_manager:
  resource_monitors:
    - name: envoy.resource_monitors.global_downstream_max_connections
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
        # As a replica's own --connections.
        max_active_downstream_connections: 4096

static_resources:
  listeners:
    - name: grpc
      address:
        socket_address: { address: 0.0.0.0, port_value: 50051 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: veil
                codec_type: HTTP2
                # Callers know a call by this id, so the servers must log the same one.
                preserve_external_request_id: true
                # A prediction is silent for as long as it is queued.
                stream_idle_timeout: 900s
                http2_protocol_options: &windows
                  initial_stream_window_size: 8388608
                  initial_connection_window_size: 8388608
                access_log:
                  - name: envoy.access_loggers.stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        json_format:
                          requestId: "%REQ(x-request-id)%"
                          method: "%REQ(:path)%"
                          keySet: "%REQ(veil-key-set)%"
                          replica: "%UPSTREAM_HOST%"
                          status: "%GRPC_STATUS_NUMBER%"
                          flags: "%RESPONSE_FLAGS%"
                route_config:
                  virtual_hosts:
                    - name: veil
                      domains: ["*"]
                      routes:
                        - match: { prefix: /, grpc: {} }
                          # No retries here: the SDK retries whole operations, and knows which are safe.
                          route:
                            cluster: veil
                            # The default of 15 s would cut a queued prediction short.
                            timeout: 0s
                            # Calls without the header go to a replica at random.
                            hash_policy:
                              - header: { header_name: veil-key-set }
                http_filters: &router
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

    # For browsers: the replicas' --web-listen ports.
    - name: web
      address:
        socket_address: { address: 0.0.0.0, port_value: 50052 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: veil_web
                upgrade_configs:
                  - upgrade_type: websocket
                access_log:
                  - name: envoy.access_loggers.stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      # A line for each socket. The replicas log its calls, with this id as `proxyRequestId`.
                      log_format:
                        json_format:
                          requestId: "%REQ(x-request-id)%"
                          socket: "%REQ(:path)%"
                          replica: "%UPSTREAM_HOST%"
                          httpStatus: "%RESPONSE_CODE%"
                          flags: "%RESPONSE_FLAGS%"
                route_config:
                  virtual_hosts:
                    - name: veil_web
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route:
                            cluster: veil_web
                            timeout: 0s
                            # A page cannot set a header, so its key set is in the URL.
                            hash_policy:
                              - query_parameter: { name: keyset }
                http_filters: *router

  clusters:
    - name: veil
      # Docker's DNS gives one address for each replica.
      cluster_type: &dns
        name: envoy.cluster.dns
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster
          dns_lookup_family: V4_ONLY
          dns_refresh_rate: 2s
      connect_timeout: 2s
      lb_policy: RING_HASH
      common_lb_config:
        # Never fall back to replicas that are draining or dead.
        healthy_panic_threshold: { value: 0 }
      load_assignment:
        cluster_name: veil
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: veil, port_value: 50051 }
      health_checks:
        - grpc_health_check: { service_name: readiness }
          interval: 2s
          no_traffic_interval: 2s
          timeout: 2s
          healthy_threshold: 1
          unhealthy_threshold: 2
      # For a replica that is ready and still fails its calls. Those that are dead are left to the health check.
      # Envoy reads a status only in a response's headers, where a replica never puts a caller's mistake.
      outlier_detection:
        consecutive_5xx: 3
        interval: 5s
        base_ejection_time: 15s
        max_ejection_percent: 50
        split_external_local_origin_errors: true
        enforcing_consecutive_local_origin_failure: 0
        # Otherwise the next health check would bring it back.
        successful_active_health_check_uneject_host: false
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: *windows

    - name: veil_web
      cluster_type: *dns
      connect_timeout: 2s
      lb_policy: RING_HASH
      common_lb_config:
        healthy_panic_threshold: { value: 0 }
      # Each socket has a connection of its own, and the default is 1024.
      circuit_breakers:
        thresholds:
          - { max_connections: 4096, max_requests: 4096 }
      load_assignment:
        cluster_name: veil_web
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: veil, port_value: 50052 }
      health_checks:
        - http_health_check: { path: /readyz }
          interval: 2s
          no_traffic_interval: 2s
          timeout: 2s
          healthy_threshold: 1
          unhealthy_threshold: 2
