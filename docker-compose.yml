# kappadex on Kafka, MinIO, PostgreSQL and Chroma, on one machine.
#
#   deploy/write-env.sh                        writes random secrets to .env, once
#   docker compose up --build --wait           add `--profile debezium` before `up` for Kafka Connect
#
# Only the services that ask for a password have a port here. deploy/open-ports.yml adds the others.
name: kappadex

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 2m

services:
  kappadex:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 1m # a clean stop flushes the mirror
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      KAPPADEX_API_KEY: ${KAPPADEX_API_KEY:?run deploy/write-env.sh}
      PGPASSWORD: ${PGPASSWORD:?run deploy/write-env.sh}
      AWS_ACCESS_KEY_ID: ${MINIO_ROOT_USER:?run deploy/write-env.sh}
      AWS_SECRET_ACCESS_KEY: ${MINIO_ROOT_PASSWORD:?run deploy/write-env.sh}
      HF_ENDPOINT: # passed on only if set: a mirror of the model hub
    ports: ["127.0.0.1:8420:8420"]
    volumes:
      - kappadex:/var/lib/kappadex
      - ./deploy/kappadex.toml:/etc/kappadex/kappadex.toml:ro
      - type: bind
        source: ${KAPPADEX_DOCUMENTS:-./docs}
        target: /documents
        read_only: true
        bind: { create_host_path: false } # a mistyped folder is an error, not an empty source
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8420/healthz')"]
    depends_on:
      kafka: { condition: service_healthy }
      minio: { condition: service_healthy }
      postgres: { condition: service_healthy }
      chroma: { condition: service_healthy }

  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:9092,HOST://:9094,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:9092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no replica to fall back on, a record must be on disk before it is acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *checks
      interval: 30s # each check starts a JVM
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]

  minio:
    # MinIO no longer publishes images. Silo is a maintained fork that takes the same settings.
    image: ${MINIO_IMAGE:-pgsty/silo:RELEASE.2026-09-03T13-18-01Z}
    command: [server, /data]
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: ${MINIO_ROOT_USER:?run deploy/write-env.sh}
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?run deploy/write-env.sh}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/data"]
    healthcheck:
      <<: *checks
      test: [CMD, mc, ready, local]

  postgres:
    image: postgres:17
    command: [postgres, -c, wal_level=logical] # Debezium reads the logical log
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: kappadex
      POSTGRES_DB: kappadex
      POSTGRES_PASSWORD: ${PGPASSWORD:?run deploy/write-env.sh}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      # Over TCP, because the first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kappadex]

  chroma:
    image: chromadb/chroma:1.5.9
    restart: unless-stopped
    environment:
      ANONYMIZED_TELEMETRY: "False"
    volumes: ["chroma:/data"]
    healthcheck:
      <<: *checks
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8000"] # the image has no HTTP client

  debezium:
    profiles: [debezium]
    image: quay.io/debezium/connect:3.7.1.Final
    restart: unless-stopped
    environment:
      BOOTSTRAP_SERVERS: kafka:9092
      GROUP_ID: debezium
      CONFIG_STORAGE_TOPIC: debezium-configs
      OFFSET_STORAGE_TOPIC: debezium-offsets
      STATUS_STORAGE_TOPIC: debezium-status
      CONNECT_CONFIG_STORAGE_REPLICATION_FACTOR: 1
      CONNECT_OFFSET_STORAGE_REPLICATION_FACTOR: 1
      CONNECT_STATUS_STORAGE_REPLICATION_FACTOR: 1
      # A connector gives its password as ${env:SOURCE_PASSWORD}, so that Kafka never stores it.
      CONNECT_CONFIG_PROVIDERS: env
      CONNECT_CONFIG_PROVIDERS_ENV_CLASS: org.apache.kafka.common.config.provider.EnvVarConfigProvider
      SOURCE_PASSWORD:
    healthcheck:
      <<: *checks
      test: [CMD, curl, --fail, --silent, "http://debezium:8083/connectors"]
    depends_on:
      kafka: { condition: service_healthy }

volumes:
  kappadex:
  kafka:
  minio:
  postgres:
  chroma:
