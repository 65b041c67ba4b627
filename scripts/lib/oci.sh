# shellcheck shell=bash
# The pieces of an OCI image layout.

# oci_blob LAYOUT MEDIA_TYPE < CONTENT: stores a blob, and prints its descriptor.
oci_blob() {
    local blobs=$1/blobs/sha256 hash
    mkdir -p "$blobs"
    hash=$(tee "$blobs/.new" | sha256sum | cut -c1-64)
    mv "$blobs/.new" "$blobs/$hash"
    jq --null-input --compact-output --arg type "$2" --arg hash "$hash" --argjson size "$(stat -c %s "$blobs/$hash")" \
        '{mediaType: $type, digest: "sha256:\($hash)", size: $size}'
}

# oci_layer LAYOUT TREE: stores a tree as a layer, and prints its descriptor with its diff_id.
oci_layer() {
    local archive=$1/.layer.tar hash
    tar --create --file "$archive" --numeric-owner --sort=name --directory "$2" .
    hash=$(sha256sum <"$archive" | cut -c1-64)
    zstd -q -T0 <"$archive" | oci_blob "$1" application/vnd.oci.image.layer.v1.tar+zstd |
        jq --compact-output --arg hash "$hash" '.diff_id = "sha256:\($hash)"'
    rm "$archive"
}
