# shellcheck shell=bash
# A node on this machine, named by $NODE. Its directory holds:
#   kind, port, tls-port      how it was last started
#   console.log
#   run/                      what belongs to one boot
#   container/, vm/           machine ID, admin key and disks, apart for each kind
# All its processes live in one cgroup, so there are no PID files to go stale, and its mounts in their
# own namespaces, so they end with those processes.

# shellcheck source=scripts/lib/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
enter_tools "$@"

export NODE=${NODE:-default}
[[ $NODE =~ ^[a-zA-Z0-9][a-zA-Z0-9_-]{0,39}$ ]] || die "NODE takes up to 40 letters, digits, - and _"
NODE_DIR=$REPO/.nodes/$NODE
# shellcheck disable=SC2034 # for the scripts that source this
NODE_RUN=$NODE_DIR/run

CGROUP_ROOT=/sys/fs/cgroup
[[ -e $CGROUP_ROOT/cgroup.procs ]] || CGROUP_ROOT=/sys/fs/cgroup/unified
[[ -e $CGROUP_ROOT/cgroup.procs ]] || die "this host has no cgroup v2 hierarchy"
# At the top, where the controllers are, and where the end of a login session does not reach it.
NODE_CGROUP=$CGROUP_ROOT/space-node-$NODE-$(sha256sum <<<"$NODE_DIR" | cut -c1-8)

node_setting() {
    cat "$NODE_DIR/$1" 2>/dev/null || true
}

node_data() {
    echo "$NODE_DIR/$(node_setting kind)"
}

node_url() {
    echo "http://127.0.0.1:$(node_setting port)"
}

node_has_processes() {
    grep -qsx 'populated 1' "$NODE_CGROUP/cgroup.events"
}

# Not only its port forwarder or an ssh connection: the machine itself.
node_running() {
    grep -qsx 'populated 1' "$NODE_CGROUP/machine/cgroup.events"
}

# One start or stop at a time. Scripts called by the holder share its lock.
node_lock() {
    [[ ${NODE_LOCKED:-} != "$NODE" ]] || return 0
    install -d -m 700 "$REPO/.nodes"
    mkdir -p "$NODE_DIR"
    exec 6<"$NODE_DIR"
    flock 6
    export NODE_LOCKED=$NODE
}

# Moves the calling process into a child of the node's cgroup.
node_join() {
    mkdir -p "$NODE_CGROUP/$1"
    echo 0 >"$NODE_CGROUP/$1/cgroup.procs"
}

# Keeps cached layers from being pruned while the calling process or its children live.
node_hold_layers() {
    local layer fd
    for layer; do
        exec {fd}<"$layer.used"
        flock --shared "$fd"
    done
}

# node_make_disk FILE SIZE MKFS...: a sparse file system image, unless it exists.
node_make_disk() {
    [[ ! -e $1 ]] || return 0
    rm -f "$1.new"
    truncate --size "$2" "$1.new"
    quietly "${@:3}" "$1.new"
    mv "$1.new" "$1"
}

# Puts our files and the node's identity on top of the root tree mounted at $1.
node_populate() {
    flock "$BUILD/stage.lock" cp --archive --remove-destination "$BUILD/stage/." "$1"
    cp "$(node_data)/machine-id" "$1/etc/machine-id"
}

# The host PID of the container's systemd.
node_leader() {
    local pid
    while read -r pid; do
        if grep -qsP '^NSpid:.*\t1$' "/proc/$pid/status"; then
            echo "$pid"
            return
        fi
    done 2>/dev/null <"$NODE_CGROUP/machine/nspawn/payload/init.scope/cgroup.procs"
    return 1
}

# wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}
