# An outbox relay with a standby. For `cdc` or `sink`, change the arguments; a sink reads RELAY_SINK_DB*.
#   kubectl create secret generic relay --from-file=mysql-password --from-file=mysql-ca.pem --from-file=kafka-password
apiVersion: apps/v1
kind: Deployment
metadata:
  name: relay-outbox
spec:
  replicas: 2
  selector:
    matchLabels: { app: relay-outbox }
  template:
    metadata:
      labels: { app: relay-outbox }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9400" }
    spec:
      automountServiceAccountToken: false
      # Otherwise a Service named relay-something would set RELAY_* variables.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 65534, fsGroup: 65534 }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: relay-outbox }
      containers:
        - name: relay
          # Built from compose/Dockerfile, or any image in which the package is installed.
          image: registry.example.com/outbox-relay:0.1.0
          command: [relay, outbox]
          env:
            - { name: RELAY_DB, value: "mysql://relay_outbox@db.example.com/shop" }
            - { name: RELAY_DB_PASSWORD_FILE, value: /etc/relay/mysql-password }
            - { name: RELAY_DB_CA, value: /etc/relay/mysql-ca.pem }
            - { name: RELAY_BROKERS, value: "kafka.example.com:9096" }
            - { name: RELAY_KAFKA_SASL, value: SCRAM-SHA-512 }
            - { name: RELAY_KAFKA_USER, value: outbox }
            - { name: RELAY_KAFKA_PASSWORD_FILE, value: /etc/relay/kafka-password }
            - { name: RELAY_HTTP, value: "0.0.0.0:9400" }
            - { name: RELAY_LOG_FORMAT, value: json }
          ports:
            - { name: http, containerPort: 9400 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /etc/relay, readOnly: true }
            # `relay cdc` keeps a large transaction here while it publishes it.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: secrets, secret: { secretName: relay } }
        - { name: tmp, emptyDir: {} }
