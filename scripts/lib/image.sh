# shellcheck shell=bash
# The steps of scripts/image, in order. They work in $work on the appliance $layer, for the release called $name.
# shellcheck disable=SC2154 # scripts/image sets those

ESP_MIB=1024
VERITY_MIB=64

# space-init opens the root, so systemd is told to look for nothing. An emulated CPU can fail the timer check.
KERNEL_ARGUMENTS='console=tty0 console=ttyS0,115200 quiet loglevel=3 panic=10 no_timer_check'
KERNEL_ARGUMENTS+=' systemd.gpt_auto=no systemd.getty_auto=no systemd.ssh_auto=no systemd.show_status=error'

# Run as a script of its own, in a mount namespace.
populate_root() {
    local root=$work/mnt
    mkdir "$root"
    mount -o loop,noatime,compress-force=zstd:3 "$work/root.img" "$root"

    flock "$BUILD/stage.lock" cp --archive --remove-destination "$BUILD/stage/." "$root"
    for tree in "$REPO/image/overlay" ${IMAGE_EXTRA:+"$IMAGE_EXTRA"}; do
        cp --recursive --remove-destination "$tree/." "$root"
    done
    mkdir -p "$root"/{efi,var/lib/space,usr/lib/space/update-keys}
    openssl pkey -in "$UPDATE_KEY" -pubout >"$root/usr/lib/space/update-keys/release.pem"
    cp "$work/boot-loader.efi" "$root/usr/lib/space"

    echo "$VERSION" >"$root/usr/lib/space/version"
    sed -i -e '/^IMAGE_\(ID\|VERSION\)=/d' -e "s/^PRETTY_NAME=.*/PRETTY_NAME=\"SPACE node $VERSION\"/" \
        -e "\$a IMAGE_ID=space-node\nIMAGE_VERSION=$VERSION" "$root/usr/lib/os-release"
    cp "$root/usr/lib/os-release" "$work"

    quietly systemd-sysusers --root="$root"
    sed 's/#.*//' "$REPO/image/masked.units" | xargs systemctl --quiet --root="$root" mask
    umount "$root"
}

as_uuid() {
    echo "${1:0:8}-${1:8:4}-${1:12:4}-${1:16:4}-${1:20:12}"
}

# Sets root_hash, and the UUIDs of the slot's two partitions, which are its halves.
make_root() {
    cp --reflink=auto --sparse=always "$layer/root.img" "$work"

    # The root has the boot loader too, so that a release which is kept can put it on the ESP.
    cp "$layer/systemd-bootx64.efi" "$work/boot-loader.efi"
    sign "$work/boot-loader.efi"
    work=$work REPO=$REPO VERSION=$VERSION UPDATE_KEY=$UPDATE_KEY \
        unshare --mount bash -euc "$(declare -f quietly populate_root); populate_root"

    quietly veritysetup format --root-hash-file="$work/root.hash" "$work/root.img" "$work/verity.img"
    root_hash=$(<"$work/root.hash")
    root_uuid=$(as_uuid "${root_hash:0:32}")
    verity_uuid=$(as_uuid "${root_hash:32}")
}

sign() {
    [[ -z ${SECURE_BOOT_KEY:-} ]] || quietly sbsign --key "$SECURE_BOOT_KEY" --cert "$SECURE_BOOT_CERT" --output "$1" "$1"
}

# make_boot_file OUTPUT INITRD ARGUMENTS
make_boot_file() {
    rm -rf "$work/initrd"
    mkdir -p "$work/initrd/dev"
    mknod -m 600 "$work/initrd/dev/console" c 5 1
    strip -o "$work/initrd/init" "$BUILD/stage/usr/lib/space/space-init"
    (cd "$work/initrd" && find . | cpio --create --format=newc --quiet) >"$work/init.cpio"

    quietly ukify build --stub="$layer/linuxx64.efi.stub" --linux="$layer/vmlinuz" --os-release="@$work/os-release" \
        --initrd="$layer/microcode.cpio" --initrd="$work/init.cpio" --initrd="$layer/$2.cpio.zst" \
        --cmdline="$3" --output="$1"
    sign "$1"
}

# What systemd-boot's menu offers to enroll while the firmware is in set-up mode.
make_secure_boot_keys() {
    local variable
    mkdir -p "$1"
    openssl x509 -in "$SECURE_BOOT_CERT" -outform DER -out "$1/secure-boot.cer"
    cert-to-efi-sig-list -g "$root_uuid" "$SECURE_BOOT_CERT" "$work/keys.esl"
    for variable in PK KEK db; do
        quietly sign-efi-sig-list -k "$SECURE_BOOT_KEY" -c "$SECURE_BOOT_CERT" "$variable" "$work/keys.esl" \
            "$1/$variable.auth"
    done
}

make_esp() {
    local esp=$work/esp
    mkdir -p "$esp"/{EFI/{BOOT,Linux},loader}
    cp "$work/boot-loader.efi" "$esp/EFI/BOOT/BOOTX64.EFI"
    make_boot_file "$esp/EFI/Linux/$name.efi" disk "$KERNEL_ARGUMENTS space.root=$root_hash"
    printf 'timeout 0\neditor no\n' >"$esp/loader/loader.conf"
    [[ -z ${SECURE_BOOT_KEY:-} ]] || make_secure_boot_keys "$esp/loader/keys/auto"

    truncate --size "${ESP_MIB}M" "$work/esp.img"
    quietly mkfs.vfat -F 32 -n SPACE-NODE "$work/esp.img"
    mcopy -s -i "$work/esp.img" "$esp"/* ::
}

# The root comes last, and no larger than it is: the set-up grows it, and adds the other partitions.
make_disk() {
    local root_mib part offset=1
    root_mib=$(($(stat --format=%s "$work/root.img") >> 20))
    make_esp

    truncate --size "$((ESP_MIB + VERITY_MIB + root_mib + 2))M" "$work/disk.raw"
    sfdisk --quiet "$work/disk.raw" <<END
label: gpt
type=uefi, name=esp, size=${ESP_MIB}MiB
type="Linux root verity (x86-64)", name=$name, uuid=$verity_uuid, size=${VERITY_MIB}MiB
type="Linux root (x86-64)", name=$name, uuid=$root_uuid, size=${root_mib}MiB
END
    for part in "esp:$ESP_MIB" "verity:$VERITY_MIB" "root:$root_mib"; do
        dd if="$work/${part%:*}.img" of="$work/disk.raw" bs=1M seek="$offset" conv=notrunc,sparse status=none
        offset=$((offset + ${part#*:}))
    done
}

make_bundle() (
    mkdir "$work/bundle"
    cd "$work/bundle" || exit
    ln "$work/verity.img" "${name}_$verity_uuid.verity"
    ln "$work/root.img" "${name}_$root_uuid.root"
    ln "$work/esp/EFI/Linux/$name.efi" .

    files=(*)
    for file in "${files[@]}"; do
        jq --null-input --arg name "$file" --arg sha256 "$(openssl sha256 -r <"$file" | cut -d' ' -f1)" \
            --argjson size "$(stat --format=%s "$file")" '{($name): {$size, $sha256}}'
    done | jq --slurp --arg version "$VERSION" '{image: "space-node", $version, files: add}' >manifest.json
    openssl pkeyutl -sign -rawin -inkey "$UPDATE_KEY" -in manifest.json -out manifest.sig
    tar --create --format=posix --owner=0 --group=0 manifest.json manifest.sig "${files[@]}" |
        zstd -q -1 -T0 -o "$out/$name.update"
)

make_pxe_files() {
    local digest arguments
    digest=$(openssl sha256 -r <"$out/$name.raw.zst")
    arguments="$KERNEL_ARGUMENTS space.root=$root_hash space.image=$name.raw.zst space.image_sha256=${digest%% *}"

    make_boot_file "$out/pxe/installer.efi" network "$arguments"
    ln "$out/$name.raw.zst" "$out/pxe"
    cp "$REPO/image/pxe/dnsmasq.conf" "$out/pxe"
    printf '#!ipxe\nchain installer.efi %s\n' "$arguments" >"$out/pxe/boot.ipxe"
}
