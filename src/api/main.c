/* main.c: space-api's start. See service.h. */
#include <systemd/sd-daemon.h>

#include "api/native/routes.h"
#include "api/schema.h"
#include "lib/base/log.h"
#include "lib/base/setting.h"
#include "lib/task/daemon.h"

#define DATABASE_CONNECTIONS 4
#define DATABASE_PATIENCE (10 * SEC) /* Enough to ride out a restart of PostgreSQL. */

static void on_sandbox_changed(const char *, const char *sandbox, void *api) {
        keyed_signal(&((Api *) api)->watchers, sandbox);
}

static int start(void *userdata) {
        Api *api = userdata;

        if (sd_listen_fds(true) != 1)
                return log_errno(-ENOTSOCK, "space-api.socket must have exactly one listener");

        int r = setting_guest_timeout(&api->guest_timeout);
        if (r < 0)
                return r;

        r = schemas() ? db_new(DATABASE_CONNECTIONS, DATABASE_PATIENCE, &api->db) : -ENOMEM;
        if (r >= 0)
                r = db_listen("LISTEN sandbox_changed", on_sandbox_changed, api);
        if (r >= 0)
                r = http_serve(SD_LISTEN_FDS_START, dispatch, api);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(void) {
        Api api = {};
        return daemon_run(start, &api);
}
