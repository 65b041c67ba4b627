# shellcheck shell=bash
# A layer is a slow build result, cached under a hash of its inputs and shared by all checkouts.
# A layer's script calls layer_begin, fills $out, calls layer_commit, and so prints the layer's path.

# shellcheck source=scripts/lib/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

SUITE=trixie
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
LAYER_VERSIONS_KEPT=2

apt_sources() {
    local mirror=${MIRROR:-http://deb.debian.org}
    printf "deb [signed-by=$KEYRING] %s %s ${COMPONENTS:-main}\n" \
        "$mirror/debian" "$SUITE" \
        "$mirror/debian" "$SUITE-updates" \
        "$mirror/debian-security" "$SUITE-security"
}

# bootstrap PACKAGE_LIST DIRECTORY [OPTION...]: a Debian tree without documentation.
bootstrap() {
    apt_sources >"$work/sources.list"
    # The namespace takes mmdebstrap's mounts with it, however it ends. It needs descriptors below 10 free.
    unshare --mount mmdebstrap --mode=root --variant=apt \
        --include="$(sed 's/#.*//' "$1" | xargs)" \
        --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-include=/usr/share/doc/*/copyright' \
        --dpkgopt='path-exclude=/usr/share/info/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt='path-exclude=/usr/share/man/*' \
        "${@:3}" "$SUITE" "$2" "$work/sources.list" 7>&- 8>&- 9>&-
}

# Hashes names, contents and executable bits, so that every clone gets the same key.
layer_key() (
    cd "$REPO" || exit
    {
        echo "$SUITE ${LAYER_PARENTS:-}"
        find "$@" -type f -exec sha256sum {} +
        find "$@" -type f -perm -u+x -print -o -type l -printf '%p %l\n'
    } | LC_ALL=C sort | sha256sum | cut -c1-16
)

# layer_begin NAME TITLE [INPUT...]: ends the script if the layer is cached.
# The script, this file and $LAYER_PARENTS are always inputs.
layer_begin() {
    local title=$2
    layer_name=$1
    shift 2
    layer=$CACHE_DIR/$layer_name-$(layer_key scripts/lib/layer.sh "scripts/layers/$layer_name" "$@")

    if [[ ! -d $layer ]]; then
        need_root
        mkdir -p "$CACHE_DIR"
        exec 9>"$CACHE_DIR/$layer_name.lock"
        flock -n 9 || { say "Waiting for another build of $title" && flock 9; }
    fi
    if [[ -d $layer ]]; then
        touch -c "$layer.used"
        echo "$layer"
        exit 0
    fi

    layer_log=$CACHE_DIR/$layer_name.log
    work=$CACHE_DIR/$layer_name.work
    out=$work/out
    rm -rf --one-file-system "$work"
    mkdir -p "$out"

    say "Building $title (once; log: $layer_log)"
    exec 7>&1 8>&2 >"$layer_log" 2>&1 </dev/null
    layer_progress >&8 7>&- 9>&- &
    layer_ticker=$!
    trap layer_end EXIT
}

layer_progress() {
    while sleep 1 8>&- >/dev/null && kill -0 $$; do
        if ((SECONDS >= ${next:=10})); then
            next=$((SECONDS + 10))
            printf '    %s %4ds  %.80s\n' "$layer_name" "$SECONDS" "$(tail -n 1 "$layer_log" | tr -cd '[:print:]')"
        fi
    done
}

layer_end() {
    kill "$layer_ticker" || true
    rm -rf --one-file-system "$work"
    if [[ ! -d $layer ]]; then
        tail -n "${LAYER_LOG_LINES:-30}" "$layer_log" >&8
    fi
}

layer_commit() {
    sync -f "$out"
    touch "$layer.used"
    mv -T "$out" "$layer"
    layer_prune
    echo "$layer" >&7
}

# Whoever runs from a layer holds a shared lock on its .used file, which keeps it.
layer_prune() {
    local used
    find "$CACHE_DIR" -maxdepth 1 -name "$layer_name-????????????????.used" -printf '%T@ %p\n' |
        sort -rn | tail -n "+$((LAYER_VERSIONS_KEPT + 1))" | while read -r _ used; do
        if flock -n "$used" mv -T "${used%.used}" "$work/stale"; then
            rm -rf --one-file-system "$work/stale" "$used"
        fi
    done
}

# run_mkosi DIRECTORY [OPTION...]: builds the mkosi.conf of that directory into $work/mkosi.
run_mkosi() {
    local apt=$work/sandbox/etc/apt
    mkdir -p "$apt/sources.list.d" "$work"/{mkosi,workspace,packages}
    # An empty file of this name turns off mkosi's own sources, whose debug suite not every mirror has.
    touch "$apt/sources.list.d/mkosi.sources"
    apt_sources >"$apt/sources.list"
    mkosi --directory="$1" --sandbox-tree="$work/sandbox" --output=image --output-directory="$work/mkosi" \
        --workspace-directory="$work/workspace" --package-cache-dir="$work/packages" --build-sources= \
        "${@:2}" build 7>&- 8>&- 9>&-
}
