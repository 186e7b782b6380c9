# An OpenTelemetry Collector (contrib) for Ballast: traces go on to Jaeger, metrics are offered to Prometheus.
# It listens on loopback unless COLLECTOR_HOST says otherwise.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4317
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4318
processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
  # No tail sampling: a job's spans arrive over as many days as it waits and runs.
  batch: {}
exporters:
  otlphttp/traces:
    endpoint: ${env:TRACES_URL:-http://jaeger:4318}
  prometheus:
    endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:8889
service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlphttp/traces]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [prometheus]
