/* main.c: space-egress's start, and the table of who may call each of its methods. See egress.h. */
#include <sys/prctl.h>
#include <systemd/sd-daemon.h>

#include "egress/gateways.h"
#include "egress/keys.h"
#include "egress/refresher.h"
#include "egress/secrets.h"
#include "egress/trust.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/db/listener.h"
#include "lib/db/pool_size.h"
#include "lib/egress/gateway.h"
#include "lib/task/daemon.h"

#define DATABASE_CONNECTIONS 3

static int method_refresh(void *egress, const json_t *parameters, IpcReply *, Fault *fault) {
        return gateways_refresh(egress, field_text(parameters, "sandbox"),
                                field_text(parameters, "organization"), fault);
}

static int method_get_trust(void *, const json_t *, IpcReply *reply, Fault *) {
        reply->body = json_load_file(TRUST_FILE, 0, NULL);
        return reply->body ? 0 : -ENOENT;
}

static void on_change(const char *channel, const char *organization, void *egress) {
        if (!streq(channel, "egress_changed"))
                refresher_poke(egress);
        if (!streq(channel, "aws_secrets_due"))
                gateways_invalidate(egress, NULL, organization && organization[0] ? organization : NULL);
}

static int find_gateway_socket(void) {
        for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + sd_listen_fds(false); fd++)
                if (sd_is_socket_unix(fd, SOCK_STREAM, true, GATEWAY_CONTROL_SOCKET, 0) > 0)
                        return fd;
        return -ENOTSOCK;
}

static int start(void *userdata) {
        static const IpcMethod methods[] = {
                { EGRESS_METHOD("Refresh"), method_refresh, { "space-api", "space-worker", "space-link" } },
                { EGRESS_METHOD("GetSealingKey"),
                  method_get_sealing_key,
                  { "space-api", "space-worker", "postgres" } },
                { EGRESS_METHOD("GetTokenKey"), method_get_token_key, { "space-api" } },
                { EGRESS_METHOD("GetCacheSalt"), method_get_cache_salt, { "space-builder" } },
                { EGRESS_METHOD("CompareSecrets"), method_compare_secrets, { "space-api" } },
                { EGRESS_METHOD("OpenShown"), method_open_shown, { "space-api", "space-webhooks" } },
                { EGRESS_METHOD("OpenWebhook"), method_open_webhook, { "space-webhooks" } },
                { EGRESS_METHOD("OpenProxy"), method_open_proxy, { "space-webhooks" } },
                { EGRESS_METHOD("OpenLogin"), method_open_login, { "space-builder" } },
                { EGRESS_METHOD("OpenStore"), method_open_store, { "space-worker" } },
                { EGRESS_METHOD("GetTrust"), method_get_trust, { "space-worker" } },
                { EGRESS_METHOD("GetMetrics"), ipc_method_get_metrics, { "space-api" } },
                {},
        };
        Egress *egress = userdata;

        int listener = find_gateway_socket();
        int r = listener < 0 ? listener : db_new(db_pool_size(DATABASE_CONNECTIONS), NEVER, &egress->db);
        if (r >= 0)
                r = db_listen("LISTEN egress_changed; LISTEN aws_secrets_due", on_change, egress, NULL);
        if (r >= 0)
                r = refresher_start(egress);
        if (r >= 0)
                r = gateways_listen(egress, listener);
        if (r >= 0)
                r = ipc_serve(methods, egress);
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(int argc, char **argv) {
        static Egress egress;
        Fault fault = {};

        /* A core file would hold the keys, so there must be none. */
        (void) prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);

        int r = keys_load(&egress);
        if (r < 0) {
                log_errno(r, "Cannot load the keys in " EGRESS_STATE);
                return EXIT_FAILURE;
        }
        if (argc < 2 || !streq(argv[1], "prepare"))
                return daemon_run(start, &egress);

        /* This runs as a process of its own, since it takes more memory than the daemon
         * ever does. */
        r = trust_prepare(&egress, &fault);
        if (r < 0) {
                fault_ensure(&fault, r);
                log_line(LOG_ERR, 0, "Cannot prepare the guests' trust stores: %s", fault.message);
        }
        return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
