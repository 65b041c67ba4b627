/* arguments.c: checks the arguments that many verbs share, and runs disk work under the right lock. */
#include "hostd/child.h"
#include "hostd/verbs/verbs.h"
#include "hostd/vmm/launch.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"

bool is_digest(const char *text) {
        return text_is_made_of(text, LOWER_HEX, 64, 64);
}

bool is_within(int64_t value, int64_t max) {
        return value >= 1 && value <= max;
}

static int parse_slots(const json_t *volumes, Slots *ret) {
        ret->count = volumes ? VOLUMES_MAX : 0;
        for (size_t i = 0; i < json_array_size(volumes); i++) {
                const json_t *volume = json_array_get(volumes, i);

                if (i == VOLUMES_MAX || uuid_parse(field_text(volume, "id"), &ret->all[i].volume) < 0 ||
                    !is_within(field_int(volume, "size_mib"), DISK_MIB_MAX))
                        return -EINVAL;
                ret->all[i].size_mib = field_int(volume, "size_mib");
                ret->all[i].is_copy = field_bool(volume, "read_only");
                ret->all[i].is_scratch = field_bool(volume, "is_scratch");
        }
        return 0;
}

int parse_arguments(const json_t *parameters, int needs, Arguments *ret) {
        *ret = (Arguments) { .all = parameters };

        if ((needs & NEEDS_MACHINE) && uuid_parse(field_text(parameters, "machine"), &ret->machine) < 0)
                return -EINVAL;
        if (parse_slots(field(parameters, "volumes"), &ret->slots) < 0 ||
            (uint64_t) field_int(parameters, "drive") > ret->slots.count)
                return -EINVAL;
        if ((needs & NEEDS_SNAPSHOT) || field(parameters, "snapshot"))
                return uuid_parse(field_text(parameters, "snapshot"), &ret->snapshot);
        return 0;
}

int locked_disk_work(Host *host, const json_t *parameters, int needs, bool end_first,
                     int (*work)(const void *arguments)) {
        Arguments arguments;
        int r = parse_arguments(parameters, needs, &arguments);
        if (r < 0)
                return r;

        auto_waiter Waiter lock;
        waiter_lock(&lock, &host->locks,
                    needs & NEEDS_MACHINE ? arguments.machine.text : arguments.snapshot.text);
        if (end_first)
                r = end_vmm(host, arguments.machine.text);
        return r < 0 ? r : run_in_child(work, &arguments);
}
