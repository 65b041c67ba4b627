/* idle_policy.c: see idle_policy.h. */
#include "lib/model/idle_policy.h"

#include <inttypes.h>

#include "lib/base/text.h"

#define DEFAULT_IDLE_TIMEOUT (6 * HOUR)

static const char *const actions[] = { "none", "pause", "suspend", "stop", "delete" };
static const char *const reached_states[] = { "running", "paused", "suspended", "stopped" };
static const char *const condition_sets[] = { "access_idle", "command_idle", "guest_activity" };

static int rank(const char *name, const char *const *names, size_t count) {
        for (size_t i = 0; i < count; i++)
                if (streq(name, names[i]))
                        return (int) i;
        return -1;
}

static int severity(const char *action) {
        return rank(action, actions, ELEMENTSOF(actions));
}

json_t *policy_from_shorthand(usec_t timeout, const char *action) {
        return json_pack("{s{s[s*]} s{s{ss ss}} s[{ss ss ss}]}", "wake", "on",
                         streq(action, "suspend") ? "access" : NULL, "condition_sets", "access_idle", "kind",
                         "inactivity", "activity_source", "access", "stages", "condition_set", "access_idle",
                         "at", FORMAT("%" PRId64 "s", timeout / SEC), "action", action);
}

json_t *policy_default(void) {
        return policy_from_shorthand(DEFAULT_IDLE_TIMEOUT, "suspend");
}

int policy_parse_time(const char *text, const char *name, usec_t *ret, Fault *fault) {
        if (duration_parse(text, ret) < 0 || *ret % SEC != 0)
                return fail_field(
                        fault, FAULT_INVALID, name,
                        "%s: \"%.40s\" must be a duration such as 30s, 1.5m, 2h or 1d that comes to whole "
                        "seconds, at most 4294967295s",
                        name, text ? text : "");
        return 0;
}

int policy_check(const json_t *policy, Fault *fault) {
        static const char name[] = "auto_lifecycle.stages";
        const json_t *sets = field(policy, "condition_sets"), *stage;
        const char *extension = field_text(field(sets, "guest_activity"), "max_guest_idle_extension");
        usec_t last_at[ELEMENTSOF(condition_sets)] = {}, at;
        int last_severity[ELEMENTSOF(condition_sets)] = {};
        size_t i;

        if (extension &&
            policy_parse_time(extension,
                              "auto_lifecycle.condition_sets.guest_activity.max_guest_idle_extension", &at,
                              fault) < 0)
                return FAULTED;

        json_array_foreach(field(policy, "stages"), i, stage) {
                const char *set_name = field_text_or(stage, "condition_set", "");
                int set = rank(set_name, condition_sets, ELEMENTSOF(condition_sets));
                if (set < 0 || !field(sets, set_name))
                        return fail_field(fault, FAULT_INVALID, name,
                                          "%s[%zu] uses %s, which condition_sets does not declare", name, i,
                                          set_name);
                if (policy_parse_time(field_text(stage, "at"), name, &at, fault) < 0)
                        return FAULTED;
                if (at <= last_at[set] || severity(field_text(stage, "action")) < last_severity[set])
                        return fail_field(
                                fault, FAULT_INVALID, name,
                                "%s[%zu] must come later than the stage of %s before it, and be no milder",
                                name, i, set_name);
                last_at[set] = at;
                last_severity[set] = severity(field_text(stage, "action"));
        }
        return 0;
}

json_t *policy_single_stage(const json_t *policy) {
        json_t *stages = field(policy, "stages"), *stage = json_array_get(stages, 0);

        return json_array_size(stages) == 1 && field_is(stage, "condition_set", "access_idle") &&
                               STR_IN_SET(field_text(stage, "action"), "suspend", "delete")
                       ? stage
                       : NULL;
}

bool policy_wakes(const json_t *policy, bool for_command) {
        const json_t *on = field(field(policy, "wake"), "on");
        return array_has_text(on, "access") || (for_command && array_has_text(on, "command"));
}

static IdleEvent stage_event(const Sandbox *sandbox, const json_t *stage, bool is_in_use, usec_t time) {
        IdleEvent event = { .action = field_text(stage, "action") };
        bool by_command = field_is(stage, "condition_set", "command_idle");
        usec_t since = by_command ? sandbox->commanded_at : sandbox->accessed_at, span = 0;

        if (is_in_use)
                since = MAX(since, time);

        (void) duration_parse(field_text(stage, "at"), &span);
        event.at = since + span;
        if (!field_is(stage, "condition_set", "guest_activity"))
                return event;

        /* Access idleness, put off while the guest works, but only so far. */
        const json_t *set = field(field(sandbox->auto_lifecycle, "condition_sets"), "guest_activity");
        usec_t extension, latest = NEVER;
        if (duration_parse(field_text(set, "max_guest_idle_extension"), &extension) >= 0)
                latest = event.at + extension;

        event.at = CLAMP(sandbox->guest_active_at + span, event.at, latest);
        event.waits_for_quiet_guest = time < latest && sandbox->state == STATE_RUNNING;
        return event;
}

IdleEvent idle_next_event(const Sandbox *sandbox, bool is_in_use, usec_t time) {
        IdleEvent best = { .at = NEVER };
        int reached = rank(state_name(sandbox->state), reached_states, ELEMENTSOF(reached_states));
        const json_t *stage;
        size_t i;

        if (reached < 0)
                return best;

        /* Its lifetime is over, or the time that it may stay saved. */
        best.at = sandbox->ends_at;
        if (best.at != NEVER)
                best.action =
                        reached < severity("suspend") ? field_text(sandbox->lifetime, "action") : "delete";

        json_array_foreach(field(sandbox->auto_lifecycle, "stages"), i, stage) {
                IdleEvent event = stage_event(sandbox, stage, is_in_use, time);
                if (severity(event.action) <= reached)
                        continue;

                bool both_due = event.at <= time && best.at <= time;
                if (both_due ? severity(event.action) > severity(best.action) : event.at < best.at)
                        best = event;
        }
        return best;
}
