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

# apt-get on package lists of our own, which anybody may update.
private_apt() {
	apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" \
		-o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" \
		-o APT::Install-Recommends=0 "$@"
}

fetch_with_apt() {
	echo "No Redis on PATH: unpacking the system's package into $cache" >&2
	mkdir -p "$cache"
	work=$(mktemp -d "$cache/work.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	trap 'exit 130' INT TERM
	mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/root"
	cd "$work"

	# Without the system's hooks, which would write to the system's folders.
	printf '#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n' >apt.conf
	private_apt -c apt.conf update
	# The server's binary is in redis-tools. Add whatever else an install would need.
	missing=$(private_apt --simulate install redis-tools | awk '$1 == "Inst" && $2 != "redis-tools" { print $2 }')
	# shellcheck disable=SC2086 # a list of words
	private_apt download redis-tools $missing
	for package in ./*.deb; do
		dpkg-deb --extract "$package" root
	done
	ln -sf redis-check-rdb root/usr/bin/redis-server # one binary, which looks at its name

	cat >redis-server <<-'WRAPPER'
		#!/bin/sh
		root=${0%/*}/root
		for dir in "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
			LD_LIBRARY_PATH=$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
		done
		export LD_LIBRARY_PATH
		exec "$root/usr/bin/redis-server" "$@"
	WRAPPER
	chmod +x redis-server
	./redis-server --version
	rm -rf "$cache/root"
	mv root redis-server "$cache"
}

if [ -n "${REDIS_SERVER:-}" ]; then
	command -v "$REDIS_SERVER" || fail "REDIS_SERVER is $REDIS_SERVER, which is not a program."
elif command -v redis-server || command -v valkey-server; then
	:
elif [ -x "$cache/redis-server" ]; then
	echo "$cache/redis-server"
elif command -v apt-get >/dev/null; then
	(fetch_with_apt) >&2
	echo "$cache/redis-server"
elif command -v brew >/dev/null; then
	brew install redis >&2
	echo "$(brew --prefix redis)/bin/redis-server"
else
	fail "No redis-server or valkey-server on PATH, and neither apt-get nor brew to fetch one. Install Redis, or set REDIS_SERVER."
fi
