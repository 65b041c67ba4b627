/* idle_policy.h: a sandbox's auto_lifecycle: what happens when it idles, and what wakes it. No I/O. */
#pragma once

#include "lib/base/fault.h"
#include "lib/model/sandbox.h"

/* Suspend after six hours without access, and wake on access. */
json_t *policy_default(void);

/* The policy that idle_timeout and idle_action stand for. */
json_t *policy_from_shorthand(usec_t timeout, const char *action);

/* Parses an idle time, which must come to whole seconds. The fault names the field. */
int policy_parse_time(const char *text, const char *name, usec_t *ret, Fault *fault);

/* Checks the rules that a schema cannot express. */
int policy_check(const json_t *policy, Fault *fault);

/* Its stage, if the policy is just one access-idle suspend or delete; else NULL. */
json_t *policy_single_stage(const json_t *policy);

bool policy_wakes(const json_t *policy, bool for_command);

typedef struct IdleEvent {
        usec_t at;          /* On the wall clock, or NEVER. */
        const char *action; /* Borrowed from the row. */
        bool waits_for_quiet_guest;
} IdleEvent;

/* The next automatic action on a sandbox: of those due by the given time the most severe, or else the
 * earliest. A sandbox that is in use, as by an open stream, counts as accessed at that time. */
IdleEvent idle_next_event(const Sandbox *sandbox, bool is_in_use, usec_t time);
