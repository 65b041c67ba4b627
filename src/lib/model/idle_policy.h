/* idle_policy.h: a sandbox's auto_lifecycle, which says what happens when the sandbox idles and what wakes
 * it.
 *
 * A policy is a list of stages. Each stage names a condition set, which is the clock that it watches (the
 * last access, the last command, or the last access and the guest's own activity), a time on that clock, and
 * an action. The actions are ordered by severity: pause, suspend, stop, delete. The policy stays the JSON
 * document that the user gave, since it is stored and shown as that. This module does no I/O. */
#pragma once

#include "lib/base/fault.h"
#include "lib/model/sandbox.h"

/* Suspend after six hours without access, and wake on access. */
json_t *idle_policy_default(void);

/* The policy that idle_timeout and idle_action stand for. */
json_t *idle_policy_from_shorthand(usec_t timeout, const char *action);

/* For a sandbox that has a lifetime instead: nothing happens when it idles. */
json_t *idle_policy_without_stages(bool wakes_on_access);

/* Parses an idle time, which must come to whole seconds. The fault names the field. */
int idle_policy_parse_time(const char *text, const char *name, usec_t *ret, Fault *fault);

/* Checks the rules that a schema cannot express: a stage's condition set is declared, and the stages of one
 * set come later and later and grow no milder. */
int idle_policy_check(const json_t *policy, Fault *fault);

/* The policy's only stage, if the shorthand can express it; else NULL. */
json_t *idle_policy_single_stage(const json_t *policy);

/* Whether a call into the guest wakes a sandbox that has this policy. */
bool idle_policy_wakes(const json_t *policy, bool for_command);

/* For how many seconds a sandbox with that lifetime may run once it has woken, or -1 if it has no timeout. */
int64_t lifetime_after_wake(const json_t *lifetime, bool woken_by_access);

typedef struct IdleEvent {
        usec_t at;   /* On the wall clock, or NEVER. */
        Verb action; /* VERB_PAUSE, VERB_SUSPEND, VERB_STOP or VERB_DELETE. VERB_NONE if at is NEVER. */
        bool waits_for_quiet_guest; /* The action is put off if the guest turns out to be busy. */
} IdleEvent;

/* The next automatic action on a sandbox, from its policy or its lifetime: the most severe of those that are
 * due by the given time, or else the earliest. A sandbox that is in use, as by an open stream, counts as
 * accessed at that time. */
IdleEvent idle_next_event(const Sandbox *sandbox, bool is_in_use, usec_t time);
