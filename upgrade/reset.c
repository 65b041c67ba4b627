/* reset.c: the factory reset. It is requested by a file on the ESP, and done by the next boot while nothing
 * is mounted. */
#include "upgrade/upgrade.h"

#include "lib/base/log.h"
#include "lib/node/disk.h"
#include "lib/node/mirror.h"
#include "lib/node/pool.h"
#include "lib/node/storage.h"

int reset_request(Fault *fault) {
        Name pool_id = pool_read_id();

        /* The request names the pool, because the state, which also does, is erased first. */
        if (!pool_id.text[0])
                return fail(fault, FAULT_PRECONDITION, "this node's state is not on disks that it manages");

        auto_json json_t *members = pool_members_of(pool_id.text), *halves = mirror_halves(pool_id.text);
        auto_json json_t *request =
                json_pack("{ss si si}", "pool", pool_id.text, "disks", (int) json_array_size(members),
                          "halves", (int) json_array_size(halves));
        int r = file_replace_json(ESP_FACTORY_RESET, request);
        return fault_explain(fault, r < 0 ? r : file_remove(ESP_MACHINE_ID), "write to the ESP");
}

int reset_if_requested(Fault *fault) {
        auto_json json_t *request = json_load_file(ESP_FACTORY_RESET, 0, NULL);
        const char *pool_id = field_text(request, "pool");
        if (!pool_id)
                return 0;

        log_info("Erasing the state and the pool");
        Name label = half_label(pool_id);
        size_t members = partitions_await(POOL_LABEL_PREFIX(pool_id), (size_t) field_int(request, "disks")),
               halves = partitions_await(label.text, (size_t) field_int(request, "halves"));
        if (members > 0 || halves > 0)
                node_notice(FORMAT(
                        "The factory reset did not find %zu of the node's disks, which may still hold data.",
                        MAX(members, halves)));

        int r = storage_erase(pool_id, fault);
        return r < 0 ? r : file_remove(ESP_FACTORY_RESET);
}
