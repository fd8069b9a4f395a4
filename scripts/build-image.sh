#!/bin/sh
# Builds a container image from this machine's Redis server and the libraries
# that it links, for Linux machines that cannot pull. Usage: build-image.sh TAG
set -eu

tag=$1
server=$("$(dirname "$0")/find-redis.sh")
unpacked=$(dirname "$server")/root
if [ -d "$unpacked/usr/bin" ]; then # the server is find-redis.sh's wrapper
	server=$unpacked/usr/bin/redis-server
	LD_LIBRARY_PATH=$(printf '%s:' "$unpacked"/usr/lib/*-linux-* "$unpacked"/lib/*-linux-*)
	export LD_LIBRARY_PATH
fi
cli=$(dirname "$server")/$(basename "$server" | sed 's/-server/-cli/') # for health checks

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
trap 'exit 130' INT TERM
chmod 755 "$root"
mkdir -p "$root/bin" "$root/lib" "$root/data" "$root/tmp"
chmod 1777 "$root/data" "$root/tmp"

add_program() {
	cp -L "$1" "$root/bin/$2"
	ldd "$1" | while read -r name arrow path; do
		case $name in
		/*) mkdir -p "$root$(dirname "$name")" && cp -L "$name" "$root$name" ;; # the loader
		*) if [ "$arrow" = '=>' ]; then cp -L "${path% (*}" "$root/lib/$name"; fi ;;
		esac
	done
}
add_program "$server" redis-server
add_program "$cli" redis-cli
add_program /bin/sh sh

tar -C "$root" -c . | docker import --change 'ENV PATH=/bin LD_LIBRARY_PATH=/lib' \
	--change 'WORKDIR /data' --change 'CMD ["redis-server"]' - "$tag" >/dev/null
echo "Built $tag. To use it: export REDIS_IMAGE=$tag"
