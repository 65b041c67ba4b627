/* trust.c: sends a guest the CA files that space-egress has prepared, unless it has them already. */
#include "worker/guest/trust.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/egress/trust.h"
#include "worker/guest/call.h"

json_t *trust_environment(void) {
        /* clang-format off */
        return json_pack("{ss ss ss ss ss ss}",
                "SSL_CERT_FILE", GUEST_BUNDLE,
                "REQUESTS_CA_BUNDLE", GUEST_BUNDLE,
                "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", GUEST_BUNDLE,
                "NODE_EXTRA_CA_CERTS", GUEST_CA,
                "DENO_CERT", GUEST_CA,
                "JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.trustStore=" GUEST_JAVA_STORE);
        /* clang-format on */
}

int trust_install(Vm *vm, const char *token, const json_t *activated, Fault *fault) {
        Worker *worker = vm->worker;
        auto_reply IpcReply trust = {};
        auto_json json_t *reply = NULL;

        if (worker->trust_id[0] && field_is(activated, "installed", worker->trust_id))
                return 0;

        int r = egress_call(EGRESS_METHOD("GetTrust"), json_object(), &trust, fault);
        if (r < 0)
                return r;

        text_set(worker->trust_id, "%s", field_text_or(trust.body, "id", ""));
        if (field_is(activated, "installed", worker->trust_id))
                return 0;

        r = guest_call(vm, token, "install", trust.body, after(worker->guest_timeout), &reply);
        if (r == -ESRCH)
                return fail(fault, FAULT_RUNTIME, "the guest's agent %s", agent_strerror(r));
        if (r < 0)
                log_warning("The guest of %s may not trust the interception CA: %.200s", vm->machine.text,
                            field_text_or(reply, "message", agent_strerror(r)));
        return 0;
}
