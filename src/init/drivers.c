/* drivers.c: loads drivers without udev, because starting udev in the initrd as well would double its share
 * of the boot. */
#include <fnmatch.h>
#include <glob.h>

#include "init/init.h"
#include "lib/base/file.h"
#include "lib/base/json.h"

#define ALIASES_MAX 1024

/* Ethernet on PCI, virtio-net, and the CPU. */
#define URGENT "@(pci:*bc02sc00*|virtio:d00000001*|cpu:*)"

/* Starts modprobe for the devices whose alias matches and is not in `seen`. Returns false if there are
 * none. */
static bool start_modprobe(const char *pattern, json_t *seen, Program *ret) {
        static const char *argv[ALIASES_MAX + 3] = { "modprobe", "-abq" };
        auto_cleanup(globfree) glob_t files = {};
        size_t count = 0;

        (void) glob("/sys/{bus/*/devices/*,devices/system/cpu}/modalias", GLOB_BRACE | GLOB_NOSORT, NULL,
                    &files);
        for (size_t i = 0; i < files.gl_pathc && count < ALIASES_MAX; i++) {
                char alias[4096];
                if (file_read_line(AT_FDCWD, files.gl_pathv[i], alias, sizeof(alias)) < 0 ||
                    fnmatch(pattern, alias, FNM_EXTMATCH) != 0 || field(seen, alias) ||
                    json_object_set_new(seen, alias, json_string(alias)) < 0)
                        continue;
                argv[2 + count++] = field_text(seen, alias);
        }

        argv[2 + count] = NULL;
        *ret = (Program) { .argv = argv };
        return count > 0 && program_start(ret, &(Fault) {}) >= 0;
}

void load_drivers(void) {
        static json_t *seen;
        Program modprobe;

        if (!seen)
                seen = json_object();

        /* It fails whenever a device has no driver here, which is most of them. */
        if (start_modprobe("?*", seen, &modprobe))
                (void) program_finish(&modprobe, &(Fault) {});
}

void begin_loading_urgent_drivers(void) {
        auto_json json_t *seen = json_object();

        (void) start_modprobe(URGENT, seen, &(Program) {});
}
