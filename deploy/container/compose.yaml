# A replicated cluster on one machine, to try out. See docs/deployment.md.
name: ballast

x-ballast: &ballast
  image: ballast
  pull_policy: never
  restart: unless-stopped
  init: true
  user: ballast
  depends_on:
    init: {condition: service_completed_successfully}

x-environment: &environment
  BALLAST_CLUSTER_NAME: ballast
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318

x-service: &service
  <<: *ballast
  environment: *environment
  volumes: [services:/var/lib/ballast:ro]
  deploy: {replicas: 2}

services:
  init:
    image: ballast
    pull_policy: build
    build: {context: ../.., dockerfile: deploy/container/Containerfile}
    network_mode: none
    entrypoint: [sh, -ec]
    command:
      - |
        [ -e /site/authority/authority.pem ] && exit
        ballastd init --dir /tmp/site --bus bus1,bus2,bus3
        cp -r /tmp/site/bus? /tmp/site/services /site
        chown -R ballast: /site/bus? /site/services
        cp /tmp/site/authority.pem /site/authority
    volumes: [bus1:/site/bus1, bus2:/site/bus2, bus3:/site/bus3, services:/site/services, authority:/site/authority]

  bus1: {<<: *ballast, command: [bus], volumes: [bus1:/var/lib/ballast]}
  bus2: {<<: *ballast, command: [bus], volumes: [bus2:/var/lib/ballast]}
  bus3: {<<: *ballast, command: [bus], volumes: [bus3:/var/lib/ballast]}

  dispatcher: {<<: *service, command: [dispatcher]}
  submit: {<<: *service, command: [submit]}
  scheduler: {<<: *service, command: [scheduler]}
  notifier: {<<: *service, command: [notifier]}
  accounting:
    <<: *service
    command: [accounting]
    deploy: {replicas: 1}
    networks: [default, database]
    environment:
      <<: *environment
      BALLAST_DATABASE_URL: postgres://root@cockroachdb:26257/defaultdb?sslmode=disable

  gateway:
    <<: *ballast
    command: [gateway]
    user: root
    working_dir: /home
    environment:
      <<: *environment
      BALLAST_SOCKET: /run/ballast.sock
    volumes: [services:/var/lib/ballast:ro, home:/home]

  node:
    <<: *service
    command: [node-agent]
    user: root
    cpus: 2
    mem_limit: 2g
    environment:
      <<: *environment
      BALLAST_DIR: /run/ballast
      BALLAST_BUS_URL: tls://bus1:4222,tls://bus2:4222,tls://bus3:4222
      BALLAST_BUS_CREDENTIALS: /var/lib/ballast/bus.creds
      BALLAST_NODE_EXPIRE: 10m
    volumes: [services:/var/lib/ballast:ro, home:/home]

  # It asks for no password, so it is on a network that only accounting shares.
  cockroachdb:
    image: cockroachdb/cockroach:v25.2.0
    command: [start-single-node, --insecure]
    restart: unless-stopped
    networks: [database]
    volumes: [database:/cockroach/cockroach-data]

  collector:
    image: otel/opentelemetry-collector-contrib:0.130.0
    restart: unless-stopped
    environment: {COLLECTOR_HOST: 0.0.0.0}
    ports: ["127.0.0.1:8889:8889"]
    volumes: [../telemetry/collector.yaml:/etc/otelcol-contrib/config.yaml:ro]

  jaeger:
    image: jaegertracing/jaeger:2.8.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

networks:
  database: {internal: true}

volumes: {authority: {}, bus1: {}, bus2: {}, bus3: {}, services: {}, database: {}, home: {}}
