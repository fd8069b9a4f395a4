#!/bin/sh
# Runs a command with a Redis server named in REDIS_SERVER and on PATH.
set -eu

REDIS_SERVER=$("$(dirname "$0")/find-redis.sh")
PATH=$PATH:$(dirname "$REDIS_SERVER")
export REDIS_SERVER PATH
exec "$@"
