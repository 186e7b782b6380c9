# Run ./make-secrets first. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ballast

resources:
  - namespace.yaml
  - bus.yaml
  - bus-outside.yaml
  - cockroachdb.yaml
  - services.yaml
  - agents.yaml
  - collector.yaml
  - ../telemetry

images:
  - {name: ballast, newName: ballast, newTag: latest}
  - {name: cockroachdb/cockroach, newTag: v25.2.0}
  - {name: otel/opentelemetry-collector-contrib, newTag: 0.130.0}

patches:
  - path: service.patch.yaml
    target: {kind: Deployment, labelSelector: role=service}

configMapGenerator:
  - name: settings
    literals:
      - BALLAST_BUS_CREDENTIALS=/etc/ballast/bus/bus.creds
      - BALLAST_CLUSTER_KEY=/etc/ballast/key/cluster.key
      - BALLAST_CLUSTER_NAME=ballast
      - BALLAST_DATABASE_URL=postgres://ballast@cockroachdb:26257/ballast?sslmode=verify-full&sslrootcert=/etc/ballast/database/ca.crt&sslcert=/etc/ballast/database/client.ballast.crt&sslkey=/etc/ballast/database/client.ballast.key
      - BALLAST_MONITOR_ADDRESS=:9464
      - OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318

secretGenerator:
  - {name: bus-access, files: [site/services/bus.url, site/services/bus.creds]}
  - {name: cluster-key, files: [site/services/cluster.key]}
  - {name: database-node, files: [site/database/ca.crt, site/database/node.crt, site/database/node.key]}
  - {name: database-client, files: [site/database/ca.crt, site/database/client.ballast.crt, site/database/client.ballast.key]}
  # These keep their names: a Job cannot be changed, and the bus takes up a new certificate without a restart.
  - name: database-root
    options: {disableNameSuffixHash: true}
    files: [site/database/ca.crt, site/database/client.root.crt, site/database/client.root.key]
  - name: bus-0
    options: {disableNameSuffixHash: true}
    files: [site/bus1/config/nats.conf, site/bus1/config/server.pem, site/bus1/config/server.creds, site/bus1/config/ca.pem]
  - name: bus-1
    options: {disableNameSuffixHash: true}
    files: [site/bus2/config/nats.conf, site/bus2/config/server.pem, site/bus2/config/server.creds, site/bus2/config/ca.pem]
  - name: bus-2
    options: {disableNameSuffixHash: true}
    files: [site/bus3/config/nats.conf, site/bus3/config/server.pem, site/bus3/config/server.creds, site/bus3/config/ca.pem]
