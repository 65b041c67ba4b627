/* idle_policy.c: checks idle policies, and works out when they act. */
#include "lib/model/idle_policy.h"

#include <inttypes.h>

#include "lib/base/text.h"

#define DEFAULT_IDLE_TIMEOUT (6 * HOUR)

/* A sandbox that a call has woken lives at least this long, however short its timeout is. */
#define WOKEN_LIFETIME_MIN (5 * MINUTE)

typedef enum ConditionSet {
        CONDITION_ACCESS_IDLE = 1,
        CONDITION_COMMAND_IDLE,
        CONDITION_GUEST_ACTIVITY,
        CONDITION_COUNT,
} ConditionSet;

static const char *const condition_sets[CONDITION_COUNT] = {
        [CONDITION_ACCESS_IDLE] = "access_idle",
        [CONDITION_COMMAND_IDLE] = "command_idle",
        [CONDITION_GUEST_ACTIVITY] = "guest_activity",
};
static const NameTable condition_set_names = NAME_TABLE(condition_sets, .may_grow = false);

/* The action "none" parses as VERB_NONE, and so has severity 0. */
static const int action_severity[VERB_COUNT] = {
        [VERB_PAUSE] = 1,
        [VERB_SUSPEND] = 2,
        [VERB_STOP] = 3,
        [VERB_DELETE] = 4,
};

/* The severity of the action that leads to the state, or -1 for a state in which no policy acts. */
static int state_severity(SandboxState state) {
        switch (state) {
        case STATE_RUNNING:
                return 0;
        case STATE_PAUSED:
                return action_severity[VERB_PAUSE];
        case STATE_SUSPENDED:
                return action_severity[VERB_SUSPEND];
        case STATE_STOPPED:
                return action_severity[VERB_STOP];
        default:
                return -1;
        }
}

static ConditionSet condition_set_of(const json_t *stage) {
        return name_table_find(&condition_set_names, field_text(stage, "condition_set"));
}

static Verb action_of(const json_t *stage_or_lifetime) {
        return verb_parse(field_text(stage_or_lifetime, "action"));
}

json_t *idle_policy_from_shorthand(usec_t timeout, const char *action) {
        return json_pack("{s{s[s*]} s{s{ss ss}} s[{ss ss ss}]}", "wake", "on",
                         streq(action, "suspend") ? "access" : NULL, "condition_sets", "access_idle", "kind",
                         "inactivity", "activity_source", "access", "stages", "condition_set", "access_idle",
                         "at", FORMAT("%" PRId64 "s", timeout / SEC), "action", action);
}

json_t *idle_policy_default(void) {
        return idle_policy_from_shorthand(DEFAULT_IDLE_TIMEOUT, "suspend");
}

int idle_policy_parse_time(const char *text, const char *name, usec_t *ret, Fault *fault) {
        if (duration_parse(text, ret) < 0 || *ret % SEC != 0)
                return fail_field(
                        fault, FAULT_INVALID, name,
                        "%s: \"%.40s\" must be a duration such as 30s, 1.5m, 2h or 1d that comes to whole "
                        "seconds, at most 4294967295s",
                        name, text ? text : "");
        return 0;
}

int idle_policy_check(const json_t *policy, Fault *fault) {
        static const char name[] = "auto_lifecycle.stages";
        const json_t *sets = field(policy, "condition_sets"), *stage;
        const char *extension = field_text(field(sets, "guest_activity"), "max_guest_idle_extension");
        usec_t last_at[CONDITION_COUNT] = {}, at;
        int last_severity[CONDITION_COUNT] = {};
        size_t i;

        if (extension &&
            idle_policy_parse_time(extension,
                                   "auto_lifecycle.condition_sets.guest_activity.max_guest_idle_extension",
                                   &at, fault) < 0)
                return FAULTED;

        json_array_foreach(field(policy, "stages"), i, stage) {
                const char *set_name = field_text_or(stage, "condition_set", "");
                ConditionSet set = condition_set_of(stage);
                int severity = action_severity[action_of(stage)];

                if (!set || !field(sets, set_name))
                        return fail_field(fault, FAULT_INVALID, name,
                                          "%s[%zu] uses %s, which condition_sets does not declare", name, i,
                                          set_name);
                if (idle_policy_parse_time(field_text(stage, "at"), name, &at, fault) < 0)
                        return FAULTED;
                if (at <= last_at[set] || severity < last_severity[set])
                        return fail_field(
                                fault, FAULT_INVALID, name,
                                "%s[%zu] must come later than the stage of %s before it, and be no milder",
                                name, i, set_name);
                last_at[set] = at;
                last_severity[set] = severity;
        }
        return 0;
}

json_t *idle_policy_single_stage(const json_t *policy) {
        json_t *stages = field(policy, "stages"), *stage = json_array_get(stages, 0);

        return json_array_size(stages) == 1 && condition_set_of(stage) == CONDITION_ACCESS_IDLE &&
                               IS_ONE_OF(action_of(stage), VERB_SUSPEND, VERB_DELETE)
                       ? stage
                       : NULL;
}

bool idle_policy_wakes(const json_t *policy, bool for_command) {
        const json_t *on = field(field(policy, "wake"), "on");
        return array_has_text(on, "access") || (for_command && array_has_text(on, "command"));
}

static IdleEvent stage_event(const Sandbox *sandbox, const json_t *stage, bool is_in_use, usec_t time) {
        IdleEvent event = { .action = action_of(stage) };
        bool by_command = condition_set_of(stage) == CONDITION_COMMAND_IDLE;
        usec_t since = by_command ? sandbox->commanded_at : sandbox->accessed_at, span = 0;

        if (is_in_use)
                since = MAX(since, time);

        (void) duration_parse(field_text(stage, "at"), &span);
        event.at = since + span;
        if (condition_set_of(stage) != CONDITION_GUEST_ACTIVITY)
                return event;

        /* Such a stage watches the last access too, but work in the guest puts it off, by at most the
         * extension. */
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
        int reached = state_severity(sandbox->state);

        /* In any other state that lasts, the schema keeps ends_at at or before that time. */
        if (sandbox->state == STATE_FAILED && sandbox_delete_at(sandbox) != NEVER)
                return (IdleEvent) { sandbox_delete_at(sandbox), .action = VERB_DELETE };
        if (reached < 0)
                return best;

        /* For a sandbox in memory, ends_at is the end of its lifetime. For a saved one it is the end of the
         * time that it is kept. */
        best.at = sandbox->ends_at;
        if (best.at != NEVER)
                best.action =
                        reached < action_severity[VERB_SUSPEND] ? action_of(sandbox->lifetime) : VERB_DELETE;

        for_each_item(stage, field(sandbox->auto_lifecycle, "stages")) {
                IdleEvent event = stage_event(sandbox, stage, is_in_use, time);
                if (action_severity[event.action] <= reached)
                        continue;

                bool both_due = event.at <= time && best.at <= time;
                if (both_due ? action_severity[event.action] > action_severity[best.action]
                             : event.at < best.at)
                        best = event;
        }
        return best;
}

int64_t lifetime_after_wake(const json_t *lifetime, bool woken_by_access) {
        int64_t seconds = field_int_or(lifetime, "seconds", -1);

        return seconds >= 0 && woken_by_access ? MAX(seconds, WOKEN_LIFETIME_MIN / SEC) : seconds;
}

json_t *idle_policy_without_stages(bool wakes_on_access) {
        return json_pack("{s{s[s*]} s{} s[]}", "wake", "on", wakes_on_access ? "access" : NULL,
                         "condition_sets", "stages");
}
