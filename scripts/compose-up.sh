#!/bin/sh
# Starts the nodes of docker-compose.yml, waits until they are healthy, and
# initialises them if all five are new. Usage: compose-up.sh COMPOSE_COMMAND...
set -eu

nodes=127.0.0.1:7001,127.0.0.1:7002,127.0.0.1:7003,127.0.0.1:7004,127.0.0.1:7005

existing=$("$@" ps --all --quiet node1 node2 node3 node4 node5)
"$@" up --detach

tries=0
for container in $("$@" ps --quiet); do
	until [ "$(docker inspect --format '{{.State.Health.Status}}' "$container")" = healthy ]; do
		tries=$((tries + 1))
		if [ "$tries" -gt 60 ]; then
			docker logs "$container" >&2
			echo "Container $container did not become healthy." >&2
			exit 1
		fi
		sleep 1
	done
done

# Init is a promise that no lease is valid, which we can make only of new nodes.
if [ -z "$existing" ]; then
	bin/redlock init --nodes "$nodes"
else
	echo "The nodes were there already, so they were not initialised again."
fi
echo "export REDLOCK_NODES=$nodes"
