# Apache Kafka, the consumer and the API on one machine. From the repository's root:
#   export STREAMCF_READ_KEY=$(openssl rand -hex 24) STREAMCF_WRITE_KEY=$(openssl rand -hex 24)
#   docker compose -f docker/compose.yaml up --build
# Or two builders and two replicas, which answer on ports 8081 and 8082:
#   docker compose -f docker/compose.yaml --profile cluster up --build builder-1 builder-2 replica-1 replica-2
name: streamcf

x-streamcf: &streamcf
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-keys: &keys
  STREAMCF_READ_KEY: ${STREAMCF_READ_KEY:?set it to a long random string}
  STREAMCF_WRITE_KEY: ${STREAMCF_WRITE_KEY:?set it to another long random string}

x-ready: &ready
  test: [CMD, python, -c, "import urllib.request as http; http.urlopen('http://127.0.0.1:8080/readyz')"]
  interval: 10s
  start_period: 3m

x-builder: &builder
  <<: *streamcf
  profiles: [cluster]
  command: run --role builder --brokers kafka:19092 --topic events
  depends_on:
    topics: {condition: service_completed_successfully}

x-replica: &replica
  <<: *builder
  command: run --role replica --brokers kafka:19092 --topic events --host 0.0.0.0 --port 8080
  environment: *keys
  healthcheck: *ready

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 1m

  topics:
    image: apache/kafka:4.4.0
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic events --partitions 4
    depends_on:
      kafka: {condition: service_healthy}

  consumer:
    <<: *streamcf
    command: run --brokers kafka:19092 --topic events
    volumes: ["store:/data"]
    healthcheck:
      test: [CMD, streamcf, status]
      interval: 15s
      start_period: 1m
    depends_on:
      topics: {condition: service_completed_successfully}

  api:
    <<: *streamcf
    command: serve --host 0.0.0.0 --port 8080 --workers 2 --brokers kafka:19092 --topic events
    environment: *keys
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["store:/data"]
    healthcheck: *ready
    depends_on:
      consumer: {condition: service_healthy}

  builder-1:
    <<: *builder
    volumes: ["builder-1:/data"]

  builder-2:
    <<: *builder
    volumes: ["builder-2:/data"]

  replica-1:
    <<: *replica
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["replica-1:/data"]

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:8082:8080"]
    volumes: ["replica-2:/data"]

volumes:
  kafka:
  store:
  builder-1:
  builder-2:
  replica-1:
  replica-2:
