#!/bin/sh
# Prints the path of a Redis server. If the machine has none, it unpacks the
# system's package into .cache/redis, which needs no root and starts no service,
# or installs it with Homebrew.
set -eu

cache=$(cd "$(dirname "$0")/.." && pwd)/.cache/redis

fail() {
	echo "$*" >&2
	exit 1
}

if [ -n "${REDIS_SERVER:-}" ]; then
	command -v "$REDIS_SERVER" || fail "REDIS_SERVER is $REDIS_SERVER, which is not a program."
elif command -v redis-server || command -v valkey-server; then
	:
elif [ -x "$cache/redis-server" ]; then
	echo "$cache/redis-server"
elif command -v apt-get >/dev/null; then
	echo "No Redis on PATH: unpacking the system's package into $cache" >&2
	"$(dirname "$0")/fetch-server.sh" "$cache" redis >&2
	echo "$cache/redis-server"
elif command -v brew >/dev/null; then
	brew install redis >&2
	echo "$(brew --prefix redis)/bin/redis-server"
else
	fail "No redis-server or valkey-server on PATH, and neither apt-get nor brew to fetch one. Install Redis, or set REDIS_SERVER."
fi
