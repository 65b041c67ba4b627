/* claim.c: space-claim, which stands in for the API until the node is set up. It has one route that does
 * anything: POST /setup, with the console's one-time code as the bearer token and a settings file as the
 * body. Trusts: nobody. It does not know the code; space-admin checks it. */
#include <systemd/sd-daemon.h>

#include "lib/base/encoding.h"
#include "lib/base/log.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/http/server.h"
#include "lib/ipc/ipc.h"
#include "lib/settings/settings.h"
#include "lib/task/daemon.h"
#include "lib/task/wait_list.h"

#define SETUP_TIMEOUT (30 * MINUTE)
#define WRONG_CODE_DELAY SEC
#define WAITING_MAX 8

static int claim(HttpRequest *request, WaitList *turns, Fault *fault) {
        const char *code = http_bearer_token(request);
        auto_buffer Buffer body = {}, encoded = {};
        auto_reply IpcReply reply = {};

        if (!text_is_made_of(code, LETTERS DIGITS "- ", 1, 64))
                return fail(fault, FAULT_UNAUTHORIZED,
                            "send the code from the node's console as \"Authorization: Bearer <code>\"");
        if (http_read_body(request, SETTINGS_FILE_MAX, &body) < 0)
                return fail(fault, FAULT_TOO_LARGE, "the settings did not arrive, or are larger than 1 MiB");
        if (wait_list_count(turns, "") >= WAITING_MAX)
                return fail(fault, FAULT_RATE_LIMITED, "too many are trying codes; try again");

        /* One at a time, so that guessing is slow. */
        auto_waiter Waiter turn;
        waiter_lock(&turn, turns, "");

        int r = base64_encode(buffer_data(&body), body.size, &encoded);
        if (r >= 0)
                r = ipc_call_once(
                        ADMIN_ADDRESS, ADMIN_METHOD("Claim"),
                        json_pack("{ss ss%}", "code", code, "file", buffer_data(&encoded), encoded.size),
                        after(SETUP_TIMEOUT), &reply, fault);
        if (fault->kind == FAULT_UNAUTHORIZED)
                task_sleep(WRONG_CODE_DELAY);
        if (r >= 0)
                http_respond(request, 200, reply.body);
        return r;
}

static int route(HttpRequest *request, WaitList *turns, Fault *fault) {
        if (streq(http_method(request), "GET") && streq(http_path(request), "/ca.crt"))
                return http_respond_file(request, "application/x-pem-file", CA_CERTIFICATE);
        if (access(LOCKED_FLAG, F_OK) >= 0)
                return fail(fault, FAULT_UNAVAILABLE,
                            "this node's disks are locked; enter the recovery key on its console");
        if (streq(http_method(request), "POST") && streq(http_path(request), "/setup"))
                return claim(request, turns, fault);
        return fail(fault, FAULT_UNAVAILABLE, "this node is not set up yet; see its console");
}

static void handle(HttpRequest *request, void *turns) {
        Fault fault = {};

        int r = route(request, turns, &fault);
        if (r >= 0)
                return;

        fault_ensure(&fault, r);
        auto_json json_t *error = json_pack("{ss ss sb s[]}", "code", fault_code(&fault), "message",
                                            fault.message, "retryable", fault_retryable(&fault), "details");
        http_respond(request, fault_status(&fault), error);
}

static int start(void *turns) {
        int r = sd_listen_fds(true) == 1 ? http_serve(SD_LISTEN_FDS_START, handle, turns) : -ENOTSOCK;
        return r < 0 ? log_errno(r, "Cannot serve") : 0;
}

int main(void) {
        WaitList turns = {};
        return daemon_run(start, &turns);
}
