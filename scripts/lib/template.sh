# shellcheck shell=bash
# Making the disks that ship with the node.

sha256() {
    openssl sha256 -r | cut -d' ' -f1
}

# make_template TREE MIB MANIFEST DIRECTORY: fills the directory with root.img and template.json.
make_template() {
    local disk=$4/root.img
    mkdir -p "$4"
    # Tables are initialized now, or every clone would do it and write its own copy.
    mkfs.ext4 -q -b 4096 -m 0 -L root -E lazy_itable_init=0,lazy_journal_init=0 -d "$1" "$disk" "${2}M"
    fallocate --dig-holes "$disk"
    jq --arg digest "$(sha256 <"$disk")" --argjson disk_mib "$2" '. + {$digest, $disk_mib}' "$3" >"$4/template.json"
}
