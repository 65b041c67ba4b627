/* main.c: starts space-api: its database connections, its notifications, its event loops, and an HTTP server
 * on each socket.
 */
#include <malloc.h>
#include <systemd/sd-daemon.h>

#include "api/dispatch.h"
#include "api/router/revocation.h"
#include "api/router/schema.h"
#include "lib/base/cpus.h"
#include "lib/base/log.h"
#include "lib/base/monitor.h"
#include "lib/base/paths.h"
#include "lib/base/setting.h"
#include "lib/db/cache.h"
#include "lib/db/pool_size.h"
#include "lib/service/access/tokens.h"
#include "lib/service/activity/recorder.h"
#include "lib/service/guest/idle_clocks.h"
#include "lib/task/daemon.h"
#include "lib/task/loop.h"
#include "lib/task/socket_pool.h"
#include "lib/task/stack.h"

#define ACTIVITY_DAYS_DEFAULT 30
#define ACTIVITY_MIB_DEFAULT 2048
#define LOOPS_DEFAULT_MAX 8
#define DATABASE_CONNECTIONS 4
#define RESULT_SIZE_MAX (24 * MIB)
#define DATABASE_TIMEOUT (10 * SEC) /* Enough to ride out a restart of PostgreSQL. */

static void on_notification(const char *channel, const char *subject, void *userdata) {
        Service *service = userdata;

        if (!channel || STR_IN_SET(channel, CACHE_CHANNEL, "sandbox_changed"))
                db_cache_forget(service->db, subject);
        if (!channel || streq(channel, "tokens_inherited"))
                tokens_seal_inherited(service);
        if (!STR_IN_SET(channel, CACHE_CHANNEL, "capacity_freed", "tokens_inherited"))
                wait_list_signal(&service->watchers, subject);
        if (!channel || streq(channel, "capacity_freed"))
                wait_list_signal_first(&service->capacity_waiters, FOR_CAPACITY);
}

static int start_database(Service *service) {
        DbListener *listener;

        int r = db_new(db_pool_size(DATABASE_CONNECTIONS), DATABASE_TIMEOUT, &service->db);
        if (r < 0)
                return r;

        db_limit_results(service->db, RESULT_SIZE_MAX);
        r = db_listen("LISTEN sandbox_changed; LISTEN capacity_freed; LISTEN event; LISTEN tokens_inherited; "
                      "LISTEN " CACHE_CHANNEL,
                      on_notification, service, &listener);
        return r < 0 ? r : db_cache_start(service->db, listener);
}

static int start_data_path(Service *service) {
        int r = idle_clocks_start(service->db, &service->idle_clocks);

        return r < 0 ? r : socket_pool_new(&service->links);
}

static int prepare_loop(void *service) {
        int r = stacks_keep_warm();

        return r < 0 ? r : revocation_start(service);
}

static int start_loops(Service *service, size_t count) {
        int r = loops_start(count);

        for (size_t i = 0; r >= 0 && i < count; i++)
                r = loop_call(loop_at(i), prepare_loop, service);
        return r;
}

static int start(void *userdata) {
        static Listener local, everyone, tenants;
        const char *domain = getenv("SPACE_SANDBOX_DOMAIN");
        Service *service = userdata;

        local = (Listener) { service, .has_admin_routes = true };
        everyone = (Listener) { service, .has_admin_routes = true, .is_tls = true };
        tenants = (Listener) { service, .is_tls = true };
        service->sandbox_domain = domain && domain[0] ? domain : NULL;

        int count = sd_listen_fds(true);
        if (count < 1)
                return log_errno(-ENOTSOCK, "systemd passed no socket");

        double activity_days = ACTIVITY_DAYS_DEFAULT, activity_mib = ACTIVITY_MIB_DEFAULT;
        double loops = (double) cpus_for_daemon(1, LOOPS_DEFAULT_MAX);
        int r = setting_guest_timeout(&service->guest_timeout);
        if (r >= 0)
                r = setting_number("SPACE_ACTIVITY_DAYS", 1, 3650, &activity_days);
        if (r >= 0)
                r = setting_number("SPACE_ACTIVITY_MIB", 1, 1 << 30, &activity_mib);
        if (r >= 0)
                r = setting_number("SPACE_API_THREADS", 1, LOOPS_MAX, &loops);
        if (r < 0)
                return r;

        r = schemas() ? start_database(service) : -ENOMEM;
        if (r >= 0)
                r = start_data_path(service);
        if (r >= 0)
                r = start_loops(service, (size_t) loops);
        if (r >= 0)
                r = recorder_start(service, (int) activity_days, (int) activity_mib);
        for (int fd = SD_LISTEN_FDS_START; r >= 0 && fd < SD_LISTEN_FDS_START + count; fd++)
                r = http_serve(fd, dispatch_request,
                               sd_is_socket_unix(fd, SOCK_STREAM, true, TENANT_SOCKET, 0) > 0 ? &tenants
                               : sd_is_socket_unix(fd, SOCK_STREAM, true, API_SOCKET, 0) > 0  ? &everyone
                                                                                              : &local);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

/* The monitor is never left, so no other loop can add to the record once that has been closed. */
static void stop(void *userdata) {
        (void) monitor_enter();
        recorder_stop(((Service *) userdata)->recorder);
}

int main(void) {
        static Service service;

        /* Fast bins put the work of freeing off until the next large allocation, which may be the loop's. So
         * a neighbour would pay for the document that a thread has freed. */
        (void) mallopt(M_MXFAST, 0);

        /* exit() would free what the libraries hold, while the other loops still use it. */
        _exit(daemon_run_with_stop(start, stop, &service));
}
