/* disk.c: finds the boot disk. The two halves of the root's hash are the UUIDs of its partition and of its
 * verity partition. */
#include <libgen.h>
#include <poll.h>

#include "init/init.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define DISK_TIMEOUT (3 * MINUTE) /* RAID controllers take their time. */
#define LOADER_PARTITION "/sys/firmware/efi/efivars/LoaderDevicePartUUID-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
#define UUID_LENGTH 36

/* The variable is four bytes of attributes, then UTF-16. */
static bool read_loader_partition(char out[UUID_LENGTH + 1]) {
        char raw[4 + 2 * UUID_LENGTH + 1] = {};

        if (file_read(AT_FDCWD, LOADER_PARTITION, raw, sizeof(raw)) < 0)
                return false;
        for (size_t i = 0; i < UUID_LENGTH; i++)
                out[i] = raw[4 + 2 * i];
        out[UUID_LENGTH] = '\0';
        return true;
}

/* Finds the next partition with this UUID in blkid's listing, on the given disk if one is named. Returns
 * where to go on searching, or NULL. */
static const char *find_partition(const char *listing, const char *uuid, char disk[32], Device *ret) {
        for (const char *at = strcasestr(listing, uuid); at; at = strcasestr(at + 1, uuid)) {
                const char *line = at;
                while (line > listing && line[-1] != '\n')
                        line--;
                text_set(ret->path, "%.*s", (int) strcspn(line, ":"), line);

                auto_free char *parent =
                        realpath(FORMAT("/sys/class/block/%s/..", basename(ret->path)), NULL);
                if (parent && (!disk[0] || streq(disk, basename(parent)))) {
                        text_format(disk, 32, "%s", basename(parent));
                        return at + 1;
                }
        }
        return NULL;
}

#define UUID_FROM_HEX(hex)                                                                                   \
        FORMAT("%.8s-%.4s-%.4s-%.4s-%.12s", (hex), (hex) + 8, (hex) + 12, (hex) + 16, (hex) + 20)

static bool find_slot(const char *listing, const char *root_hash, BootDisk *disk) {
        return find_partition(listing, UUID_FROM_HEX(root_hash), disk->name, &disk->root) &&
               find_partition(listing, UUID_FROM_HEX(root_hash + 32), disk->name, &disk->verity);
}

static bool search(const char *listing, const char *root_hash, const char *esp, BootDisk *ret) {
        *ret = (BootDisk) {};
        if (!esp) {
                if (!find_slot(listing, root_hash, ret))
                        return false;
                text_set(ret->esp.path, "%.*s1", (int) strlen(ret->root.path) - 1, ret->root.path);
                return true;
        }

        /* A stick and the disk installed from it have the same root, so the ESP decides. */
        for (const char *rest = listing; (rest = find_partition(rest, esp, ret->name, &ret->esp));
             ret->name[0] = '\0')
                if (find_slot(listing, root_hash, ret))
                        return true;
        return false;
}

int find_boot_disk(const char *root_hash, BootDisk *ret, Fault *fault) {
        char esp[UUID_LENGTH + 1];
        bool knows_esp = read_loader_partition(esp);

        for (usec_t deadline = after(DISK_TIMEOUT); monotonic() < deadline; (void) poll(NULL, 0, 50)) {
                auto_buffer Buffer listing = {};

                load_drivers();
                if (RUN_INTO(&(Fault) {}, &listing, "blkid", "--cache-file", "/dev/null", "--match-tag",
                             "PARTUUID") >= 0 &&
                    search(buffer_data(&listing), root_hash, knows_esp ? esp : NULL, ret))
                        return 0;
        }
        return fail(fault, FAULT_NOT_FOUND,
                    "the system disk did not appear; this image may have no driver for its controller");
}
