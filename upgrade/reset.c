/* reset.c: see reset.h. */
#include "upgrade/reset.h"

#include "lib/base/log.h"
#include "lib/node/storage.h"

int reset_request(Fault *fault) {
        Name pool_id;

        /* The request names the pool, since the state that does is the first thing to go. */
        if (file_read_line(AT_FDCWD, POOL_ID_FILE, pool_id.text, sizeof(pool_id.text)) < 0)
                return fail(fault, FAULT_PRECONDITION, "this node's state is not on disks that it manages");

        int r = file_replace(ESP_FACTORY_RESET, pool_id.text, 0600, 0);
        return fault_explain(fault, r < 0 ? r : file_remove(ESP_MACHINE_ID), "write to the ESP");
}

int reset_if_requested(Fault *fault) {
        Name pool_id;

        if (file_read_line(AT_FDCWD, ESP_FACTORY_RESET, pool_id.text, sizeof(pool_id.text)) < 0)
                return 0;

        log_info("Erasing the state and the pool");
        (void) ATTEMPT("udevadm", "trigger", "--settle");
        int r = storage_erase(pool_id.text, fault);
        return r < 0 ? r : file_remove(ESP_FACTORY_RESET);
}
