"""Real Kafka, S3, PostgreSQL and Chroma servers on loopback, without Docker."""
