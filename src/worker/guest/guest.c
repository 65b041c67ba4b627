/* guest.c: the worker's calls to a guest's agent: activate, freeze, run a command, and read its CPU use. */
#include "worker/guest/guest.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/guest/call.h"
#include "worker/guest/trust.h"

#define BOOT_TIMEOUT_FACTOR 4
#define FREEZE_TIMEOUT (5 * SEC)
#define EXIT_TIMEOUT (2 * SEC)

/* After an activation the guest's clock is behind by at most the time that the call took, so a call that took
 * longer than this is made again. */
#define CLOCK_ERROR_MAX (500 * MSEC)
#define CLOCK_TRIES 3

/* A guest is busy if it uses more than this much CPU time during the sample. */
#define BUSY_SAMPLE SEC
#define BUSY_CPU_USEC (50 * MSEC)

static int activate_once(Vm *vm, json_t *arguments, const char *token, usec_t deadline, usec_t *ret_took,
                         json_t **ret_reply, Fault *fault) {
        auto_agent_link AgentLink link = AGENT_LINK_INIT;
        auto_json json_t *reply = NULL;

        int r = guest_connect(&link, vm, deadline);
        usec_t sent = monotonic();
        if (r >= 0)
                r = json_object_set_new(arguments, "time_usec", json_integer(wall_clock())) < 0 ? -ENOMEM : 0;
        if (r >= 0)
                r = agent_send(&link, token, "activate", arguments, deadline);
        if (r >= 0)
                r = agent_receive(&link, deadline, &reply);
        if (r < 0)
                return fail(fault, FAULT_RUNTIME, "the guest's agent %s%s%.200s", agent_strerror(r),
                            reply ? ": " : "", field_text_or(reply, "message", ""));

        *ret_took = monotonic() - sent;
        json_decref(*ret_reply);
        *ret_reply = TAKE_PTR(reply);
        return 0;
}

int guest_activate(Vm *vm, const GuestIdentity *identity, const char *old_token, const char *new_token,
                   Fault *fault) {
        usec_t deadline = after(vm->worker->guest_timeout * (old_token ? 1 : BOOT_TIMEOUT_FACTOR));
        usec_t took = NEVER;
        Secret entropy = secret_new();

        auto_json json_t *arguments =
                json_merge(identity_to_arguments(identity),
                           json_pack("{ss ss}", "new_token", new_token, "entropy", entropy.text));
        if (!arguments)
                return -ENOMEM;

        auto_json json_t *reply = NULL;
        int r = 0;
        for (int tries = 0; r >= 0 && tries < CLOCK_TRIES && took > CLOCK_ERROR_MAX; tries++) {
                r = activate_once(vm, arguments, old_token, deadline, &took, &reply, fault);
                deadline = after(vm->worker->guest_timeout);
        }
        if (r >= 0)
                r = trust_install(vm, new_token, reply, fault);
        if (r < 0 || !field(reply, "problem"))
                return r;

        fault_set(fault, FAULT_RUNTIME, "the guest %.300s",
                  field_text_or(reply, "problem", "has a problem with a drive"));
        return GUEST_HAS_PROBLEM;
}

/* For a start that has failed. If that is because the VMM has exited, it logs so and clears the fault. */
static bool deserves_retry(const Vm *vm, const char *started, Fault *fault) {
        /* The agent becomes unreachable a moment before its VMM is seen to exit, hence the wait. */
        if (vm->pidfd < 0 || task_wait_exit(vm->pidfd, after(EXIT_TIMEOUT)) < 0)
                return false;

        log_warning("The VMM of %s exited as its guest %s; trying again. The failure was: %s",
                    vm->machine.text, started, fault->message);
        vm_log_console(vm);
        *fault = (Fault) {};
        return true;
}

int guest_boot(Vm *vm, const GuestIdentity *identity, const char *image, bool for_base, const char *token,
               Fault *fault) {
        for (bool may_retry = true;; may_retry = false) {
                int r = vm_boot(vm, identity->shape, image, for_base, fault);
                if (r >= 0)
                        r = guest_activate(vm, identity, NULL, token, fault);
                if (r >= 0 || !may_retry || !deserves_retry(vm, "booted", fault))
                        return r;
        }
}

int guest_restore(Vm *vm, const GuestIdentity *identity, const Snapshot *snapshot, const char *token,
                  Fault *fault) {
        for (bool may_retry = true;; may_retry = false) {
                int r = vm_restore(vm, snapshot, identity->shape.disk_mib, fault);
                if (r < 0)
                        return r;

                r = guest_activate(vm, identity, snapshot->agent_token, token, fault);
                if (r >= 0 || !may_retry || !deserves_retry(vm, "was restored", fault))
                        return r;
        }
}

int guest_freeze(Vm *vm, const char *token, bool sync, json_t **ret_reclaimable) {
        usec_t sync_timeout = sync ? vm->worker->guest_timeout : 0;
        auto_json json_t *arguments = json_pack("{sI}", "sync_timeout_usec", (json_int_t) sync_timeout),
                         *reply = NULL;
        auto_agent_link AgentLink link = AGENT_LINK_INIT;

        int r = guest_begin(&link, vm, token, "freeze", arguments, after(FREEZE_TIMEOUT));
        if (r >= 0)
                r = agent_receive(&link, after(FREEZE_TIMEOUT + sync_timeout), &reply);
        if (r < 0)
                return r;
        if (ret_reclaimable)
                *ret_reclaimable = json_incref(field(reply, "reclaimable"));
        return field_bool(reply, "frozen") && field_bool(reply, "synced") == sync ? 0 : -ETIMEDOUT;
}

int guest_run(Vm *vm, const char *token, const json_t *start, const char *purpose, Fault *fault) {
        Uuid id = uuid_new();
        auto_json json_t *arguments = json_pack("{ss sO}", "process_id", id.text, "start", start);
        auto_agent_link AgentLink link = AGENT_LINK_INIT;
        usec_t deadline = after(vm->worker->guest_timeout * BOOT_TIMEOUT_FACTOR);

        int r = arguments ? guest_begin(&link, vm, token, "attach", arguments, deadline) : -ENOMEM;

        while (r >= 0) {
                Frame frame;
                r = agent_poll(&link, deadline, &frame);

                auto_json json_t *message = r > 0 ? frame_to_json(&frame) : NULL;
                if (field(message, "error") || field_int(message, "exit_code") != 0)
                        return fail(fault, FAULT_RUNTIME, "%s failed: %.200s", purpose,
                                    field_text_or(message, "message", "it did not exit with 0"));
                if (field_is(message, "event", "exited"))
                        return 0;
        }
        return fail(fault, FAULT_RUNTIME, "during %s, the guest's agent %s", purpose, agent_strerror(r));
}

static int64_t cpu_usage(const char *machine, const char *token) {
        auto_json json_t *stats = NULL;

        int r = agent_call(machine, token, "stats", NULL, after(FREEZE_TIMEOUT), &stats);
        return r < 0 ? r : field_int(stats, "cpu_usage_usec");
}

bool guest_is_busy(const char *machine, const char *token) {
        int64_t before = cpu_usage(machine, token);
        if (before < 0)
                return false;

        task_sleep(BUSY_SAMPLE);
        int64_t later = cpu_usage(machine, token);
        return later > before && later - before > BUSY_CPU_USEC;
}
