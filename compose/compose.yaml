# The demos' stack, for Docker: docker compose -f compose/compose.yaml up --build
# Its passwords are public, so its ports are published on loopback only.
name: outbox-relay

x-settings: &settings
  RELAY_DB: mysql+pymysql://root:local-secret@mysql/shop
  RELAY_BROKERS: kafka:19092
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-relay: &relay
  build:
    context: ..
    dockerfile: compose/Dockerfile
    target: demo
  environment: *settings
  restart: on-failure
  depends_on:
    kafka: {condition: service_healthy}
    migrate: {condition: service_completed_successfully}

services:
  mysql:
    image: mysql:8.4
    command: [--binlog-row-metadata=FULL, --gtid-mode=ON, --enforce-gtid-consistency=ON]
    environment:
      MYSQL_ROOT_PASSWORD: local-secret
    ports: ["127.0.0.1:${MYSQL_PORT:-3306}:3306"]
    volumes:
      - mysql:/var/lib/mysql
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # Over TCP, which is off while the image runs its first-start scripts.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 2s
      retries: 90

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: INTERNAL://:19092,EXTERNAL://:9092,CONTROLLER://localhost:9093
      # A client goes on to the address that the broker advertises, so each network needs its own.
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,EXTERNAL://${KAFKA_HOST:-127.0.0.1}:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,EXTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["${KAFKA_BIND:-127.0.0.1}:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 30s
      retries: 18

  jaeger:
    image: jaegertracing/all-in-one:1.62.0
    command: [--memory.max-traces=10000]
    environment:
      COLLECTOR_OTLP_HTTP_HOST_PORT: 0.0.0.0:4318
    ports: ["127.0.0.1:16686:16686"]

  migrate:
    <<: *relay
    command: [migrate]
    depends_on:
      mysql: {condition: service_healthy}

  shop:
    <<: *relay
    entrypoint: [python, -m, scripts.demo.shop]
    init: true

  outbox:
    <<: *relay
    command: [outbox]

  reports:
    <<: *relay
    command: [sink, --topic, "outbox.event.*", --handler, "scripts.demo.read_model:add_up_sales"]
    environment:
      <<: *settings
      RELAY_SINK_DB: mysql+pymysql://root:local-secret@mysql/reports

  cdc:
    <<: *relay
    command: [cdc]

  mirror:
    <<: *relay
    command: [sink, --topic, "cdc.shop.*"]
    environment:
      <<: *settings
      RELAY_SINK_DB: mysql+pymysql://root:local-secret@mysql/mirror

  ui:
    <<: *relay
    command: [ui, --listen, "0.0.0.0:8080"]
    environment:
      <<: *settings
      # Open http://127.0.0.1:8080/?token=local-demo-token
      RELAY_UI_TOKEN: ${RELAY_UI_TOKEN:-local-demo-token}
    ports: ["127.0.0.1:8080:8080"]

volumes:
  mysql:
  kafka:
