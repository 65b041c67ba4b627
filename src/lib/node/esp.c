/* esp.c: formats, mounts and writes to an ESP, and tells the firmware of it. */
#include "lib/node/esp.h"

#include <libgen.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "lib/node/disk.h"

int esp_mount(const char *disk, const char *where) {
        Name path = partition_path(disk, system_partition_number(disk, PARTITION_ESP));

        (void) mkdir(where, 0700);
        return checked(
                mount(path.text, where, "vfat", MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOATIME, "umask=0077"));
}

int esp_format(const char *disk, const char *where, Fault *fault) {
        Name path = partition_path(disk, system_partition_number(disk, PARTITION_ESP));

        int r = RUN(fault, "mkfs.vfat", "-F", "32", "-n", "SPACE-NODE", path.text);
        return r < 0 ? r : fault_explain(fault, esp_mount(disk, where), FORMAT("mount the ESP of %s", disk));
}

int esp_install(const char *source, const char *esp, const char *path, Fault *fault) {
        const char *target = FORMAT("%s%s", esp, path), *partial = FORMAT("%s/partial", esp);

        if (ATTEMPT("cmp", "--silent", source, target))
                return 0;

        int r = RUN(fault, "mkdir", "--parents", dirname(FORMAT("%s", target)));
        if (r >= 0)
                r = RUN(fault, "dd", FORMAT("if=%s", source), FORMAT("of=%s", partial), "bs=4M", "conv=fsync",
                        "status=none");
        if (r >= 0)
                r = fault_explain(fault, checked(rename(partial, target)), FORMAT("write %s", target));
        return r < 0 ? r : RUN(fault, "sync", "--file-system", esp);
}

/* Failures are ignored, since some firmware keeps no entries and finds the boot loader by its path. */
void esp_add_boot_entry(const char *disk, const char *label) {
        (void) ATTEMPT("efibootmgr", "--quiet", "--delete-bootnum", "--label", label);
        (void) ATTEMPT("efibootmgr", "--quiet", "--create", "--disk", FORMAT("/dev/%s", disk), "--part",
                       FORMAT("%d", system_partition_number(disk, PARTITION_ESP)), "--label", label,
                       "--loader", "\\EFI\\BOOT\\BOOTX64.EFI");
}
