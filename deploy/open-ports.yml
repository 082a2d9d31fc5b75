# Ports for the services that have no authentication. Through them, every user of this machine can read
# all indexed text, whatever its readers, and write to the log.
#
#   docker compose -f docker-compose.yml -f deploy/open-ports.yml up --wait
services:
  kafka:
    ports: ["127.0.0.1:9094:9094"]
  chroma:
    ports: ["127.0.0.1:8000:8000"]
  debezium:
    ports: ["127.0.0.1:8083:8083"]
