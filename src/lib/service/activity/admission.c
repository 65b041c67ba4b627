/* admission.c: looks a caller up among those who are overdrawn, and words the refusal. */
#include "lib/service/activity/admission.h"

#include "lib/service/activity/activity.h"
#include "lib/service/activity/recorder.h"

static bool is_spent(const json_t *allowances, const Uuid *payer, const char *class) {
        return payer && field_bool(field(allowances, "spent"), FORMAT("%s %s", payer->text, class));
}

int allowances_check(const json_t *allowances, const Uuid *root_key, const Uuid *sandbox, const char *class,
                     usec_t time, Fault *fault) {
        if (!allowances) {
                fault_set(fault, FAULT_RATE_LIMITED,
                          "the activity record's backlog has no room for this call, and a bounded key does "
                          "nothing that is not listed; try again in a few seconds");
                fault_add_detail(fault, "reason", NO_ROOM_IN_RECORD);
                fault_add_detail(fault, "allowance", "backlog");
                return FAULTED;
        }

        usec_t renews_at = field_int(allowances, "renews_at") * SEC;
        const char *payer = is_spent(allowances, root_key, class)  ? "key"
                            : is_spent(allowances, sandbox, class) ? "sandbox"
                                                                   : NULL;
        if (!payer || time >= renews_at)
                return 0;

        Timestamp renewal = timestamp_format(renews_at);
        fault_set(fault, FAULT_QUOTA,
                  "the %s's daily allowance for %s in the activity record is used up, and a bounded key does "
                  "nothing that is not listed; it renews at %s, and the operator can raise activity_mib",
                  payer, class, renewal.text);
        fault_add_detail(fault, "reason", NO_ROOM_IN_RECORD);
        fault_add_detail(fault, "allowance", FORMAT("%s_%s", payer, class));
        fault_add_detail(fault, "renews_at", renewal.text);
        return FAULTED;
}

int activity_admit(Caller *caller, const Uuid *sandbox, const char *class) {
        const Uuid *root_key = &caller->principal.root_key;
        if (!caller->activity || !root_key->text[0])
                return 0;

        auto_json json_t *allowances =
                recorder_allowances(caller->service->recorder, organization_of(caller));
        return allowances_check(allowances, root_key, sandbox, class, wall_clock(), &caller->fault);
}

int activity_admit_command(Caller *caller, const Uuid *sandbox) {
        return activity_admit(caller, sandbox, "commands");
}

static void grant_overdraft(Caller *caller) {
        if (caller->activity)
                caller->activity->is_admitted = true;
}

int activity_admit_change(Caller *caller, const Uuid *sandbox) {
        int r = activity_admit(caller, sandbox, "changes");

        if (r >= 0)
                grant_overdraft(caller);
        return r;
}

int activity_admit_operation(Caller *caller, const Uuid *sandbox, Verb verb) {
        if (!IS_ONE_OF(verb, VERB_PAUSE, VERB_SUSPEND, VERB_STOP, VERB_KILL, VERB_DELETE))
                return activity_admit_change(caller, sandbox);

        /* The others can be repeated without end, but each delete needs a create that was admitted. */
        if (verb == VERB_DELETE)
                grant_overdraft(caller);
        return 0;
}
