#!/usr/bin/env bash
# Drives `redlock run` from PATH: redlock-chaos audit --exec ./redlock-run.sh
# The lock counts as held for as long as the command under it is alive.
field() { [[ $order =~ \"$1\":(\[[^]]*\]|[^,\}]*) ]] && value=${BASH_REMATCH[1]//[\"\[\]]/}; }
answer() { if "$@" >/dev/null 2>&1; then echo '{"ok":true}'; else echo '{"ok":false}'; fi; }
trap 'kill "$job" 2>/dev/null' EXIT

echo '{"name":"redlock run","topology":"quorum","has":["init","renewal","tokens","readers","permits"]}'
while read -r order; do
	field op
	case $value in
	init | connect)
		op=$value
		field nodes && export REDLOCK_NODES=$value
		field ttl_ms && export REDLOCK_RESTART_GUARD=${value}ms
		if [[ $op == init ]]; then redlock init >&2 || exit; fi
		answer true ;;
	lock)
		flags=(--ttl "$REDLOCK_RESTART_GUARD" --wait 0.25)
		field shared && flags+=(--shared)
		field permits && flags+=(--permits "$value")
		field max_hold_ms && flags+=(--max-hold "${value}ms")
		field name
		# shellcheck disable=SC2016 # The inner shell expands these.
		exec 3< <(redlock run "${flags[@]}" "$value" -- sh -c 'echo $$ $REDLOCK_TOKEN ${REDLOCK_PERMIT:-0}; exec sleep 86400' </dev/null)
		if read -r job token permit <&3; then echo "{\"ok\":true,\"token\":$token,\"permit\":$permit}"; else answer false; fi ;;
	check) answer kill -0 "$job" ;;
	unlock)
		kill "$job" 2>/dev/null
		job=
		answer cat <&3 ;; # This ends when redlock has unlocked and exited.
	esac
done
