#!/bin/sh
# Writes the secrets that docker-compose.yml requires to .env, readable only by you.
set -eu
cd "$(dirname "$0")/.."

# PostgreSQL keeps the password that it first started with.
if [ -e .env ]; then
    echo "$PWD/.env exists already, and was left as it is." >&2
    exit 1
fi

umask 077
for name in KAPPADEX_API_KEY PGPASSWORD MINIO_ROOT_USER MINIO_ROOT_PASSWORD; do
    echo "$name=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')"
done >.env
echo "Wrote $PWD/.env."
