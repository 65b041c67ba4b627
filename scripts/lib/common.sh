# shellcheck shell=bash
# Paths and messages that every script shares.

set -euo pipefail
shopt -s inherit_errexit
umask 022

REPO=$(realpath "${BASH_SOURCE[0]%/*}/../..")
BUILD=$REPO/build
SCRIPTS=$REPO/scripts
CACHE_DIR=$(realpath -m "${CACHE_DIR:-/var/cache/space-node}")
export BUILD SCRIPTS CACHE_DIR

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

need_root() {
    ((EUID == 0)) || die "this needs root, for namespaces and mounts: try sudo"
}

# An image goes without Firecracker only when QEMU_ONLY asks for that.
need_firecracker() {
    [[ -e $BUILD/stage/usr/lib/space/kit/firecracker || ${QEMU_ONLY:-0} == 1 ]] ||
        die "there is no Firecracker to put in the image: its release could not be downloaded, and FIRECRACKER_DIR is" \
            "not set. QEMU_ONLY=1 builds an image without it, whose sandboxes run on QEMU"
}

# Prints the version to give a release: $VERSION, or else the checkout's.
release_version() {
    local version=${VERSION:-$(<"$REPO/VERSION")}
    [[ $version =~ ^[0-9][a-zA-Z0-9.~-]{0,23}$ ]] ||
        die "VERSION is a digit and up to 23 letters, digits, dots, - and ~, not '$version'"
    echo "$version"
}

# Restarts the calling script in the tools tree, unless it is there already.
enter_tools() {
    [[ -n ${SPACE_TOOLS:-} ]] || exec "$SCRIPTS/in-tools" "$(realpath "$0")" "$@"
}

# Runs a command and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}
