#!/bin/bash
# Usage: together.sh COUNT PROBE [ARGUMENT...]
# Starts that many probes at one moment, and prints their samples. It runs $MEANWHILE before any of them cleans up.
set -euo pipefail

count=$1
shift
exec 8>/run/bench-start 9>/run/bench-end
flock 8
flock 9

exec 7< <(
    exec 8>&- 9>&-
    for ((i = 0; i < count; i++)); do
        { "$@" || printf 'failed\nfailed\n'; } &
    done
    wait
)

relay() {
    local line
    for ((i = 0; i < count; i++)); do
        read -r -t 900 -u 7 line
        [[ $line != failed ]] || exit 1
        [[ $line == ready ]] || echo "$line"
    done
}

relay
sleep 0.1
flock --unlock 8
relay
eval "${MEANWHILE:-}"
flock --unlock 9
! grep -q failed <&7
