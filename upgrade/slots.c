/* slots.c: reads and changes the slots' states, which are in the names of their boot files. */
#include "upgrade/slots.h"

#include <glob.h>

#include "lib/base/version.h"
#include "lib/node/disk.h"

#define GIVEN_UP_FLAG RUNTIME "/slot-given-up"
#define BOOT_FILE_PREFIX ESP "/EFI/Linux/space-node_"

json_t *slots_list(void) {
        auto_cleanup(globfree) glob_t files = {};
        json_t *slots = json_array();

        (void) glob(BOOT_FILE_PREFIX "*.efi", 0, NULL, &files);
        for (size_t i = 0; i < files.gl_pathc; i++) {
                const char *name = files.gl_pathv[i] + strlen(BOOT_FILE_PREFIX);
                char *counter = FORMAT("%.*s", (int) (strlen(name) - strlen(".efi")), name);
                const char *version = strsep(&counter, "+");
                bool is_running = streq(version, release_version());

                /* The boot loader counts a try before it makes it, so a running release with no tries left is
                 * still on trial. */
                const char *state = !counter ? "good"
                                    : counter[0] != '0' || (is_running && !file_exists(GIVEN_UP_FLAG))
                                            ? "trial"
                                            : "bad";
                json_array_append_new(slots,
                                      json_pack("{ss sb ss ss}", "version", version, "running", is_running,
                                                "state", state, "file", files.gl_pathv[i]));
        }
        return slots;
}

static const json_t *find(const json_t *slots, bool running) {
        for_each_item(slot, slots)
                if (field_bool(slot, "running") == running)
                        return slot;
        return NULL;
}

const json_t *slots_running(const json_t *slots) {
        return find(slots, true);
}

const json_t *slots_other(const json_t *slots) {
        return find(slots, false);
}

/* Versions are compared as the boot loader orders them. */
bool version_is_newer(const char *version, const char *than) {
        return !streq(version, than) &&
               ATTEMPT("systemd-analyze", "compare-versions", "--", version, "gt", than);
}

int slot_mark_bad(const json_t *slot) {
        auto_fd int esp = open(ESP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (esp < 0 || rename(field_text(slot, "file"),
                              FORMAT(BOOT_FILE_PREFIX "%s+0-1.efi", field_text(slot, "version"))) < 0)
                return negative_errno();
        if (field_bool(slot, "running"))
                (void) file_replace(GIVEN_UP_FLAG, "", 0600, 0);
        return checked(syncfs(esp));
}

int slots_clear_other(Fault *fault) {
        Name disk = system_disk();
        auto_json json_t *slots = slots_list(), *partitions = partitions_list(disk.text, NULL);
        int r = 0;

        /* The boot file goes first, so that it never outlives its root. */
        for_each_item(slot, slots)
                if (r >= 0 && !field_bool(slot, "running"))
                        r = fault_explain(fault, file_remove(field_text(slot, "file")),
                                          "remove the older boot file");

        /* The other slot is whichever is not in use. Labels cannot tell, since systemd-sysupdate changes them
         * without telling the kernel. */
        for (int role = PARTITION_VERITY_A; r >= 0 && role <= PARTITION_ROOT_B; role++) {
                int number = system_partition_number(disk.text, role);
                const json_t *partition = partition_numbered(partitions, number);

                if (partition && !partition_is_in_use(field_text(partition, "name")))
                        r = partition_relabel(disk.text, number, EMPTY_SLOT_LABEL, fault);
        }
        return r;
}
