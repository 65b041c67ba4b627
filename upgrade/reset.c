/* reset.c: the factory reset. It is requested by a file on the ESP, and done by the next boot while nothing
 * is mounted. */
#include "upgrade/upgrade.h"

#include "lib/base/log.h"
#include "lib/node/pool.h"
#include "lib/node/storage.h"

int reset_request(Fault *fault) {
        Name pool_id;

        /* The request names the pool, because the state, which also does, is erased first. */
        if (file_read_line(AT_FDCWD, POOL_ID_FILE, pool_id.text, sizeof(pool_id.text)) < 0)
                return fail(fault, FAULT_PRECONDITION, "this node's state is not on disks that it manages");

        auto_json json_t *members = pool_members_of(pool_id.text);
        auto_json json_t *request =
                json_pack("{ss si}", "pool", pool_id.text, "disks", (int) json_array_size(members));
        int r = file_replace_json(ESP_FACTORY_RESET, request);
        return fault_explain(fault, r < 0 ? r : file_remove(ESP_MACHINE_ID), "write to the ESP");
}

int reset_if_requested(Fault *fault) {
        auto_json json_t *request = json_load_file(ESP_FACTORY_RESET, 0, NULL);
        const char *pool_id = field_text(request, "pool");
        if (!pool_id)
                return 0;

        log_info("Erasing the state and the pool");
        size_t missing = pool_await_members(pool_id, (size_t) field_int(request, "disks"));
        if (missing > 0)
                node_notice(FORMAT(
                        "The factory reset did not find %zu of the pool's disks, which may still hold data.",
                        missing));

        int r = storage_erase(pool_id, fault);
        return r < 0 ? r : file_remove(ESP_FACTORY_RESET);
}
