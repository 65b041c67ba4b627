/* ceiling.h: tells whether a policy asks for more than a ceiling gives.
 *
 * This is for refusing such a policy when it is set, with a reason. What enforces a ceiling is the gateway,
 * which judges all traffic by both. So a policy is within a ceiling even if the ceiling denies a part of what
 * one of its rules allows, or would stop a request that one of its credential rules covers. */
#pragma once

#include "lib/netpolicy/layer.h"

/* Returns 1 if the ceiling allows all that the policy's default and each of its allow rules ask for, and
 * denies none of those rules as a whole. Otherwise it returns 0, and names the first that goes further. The
 * profiles are those of both, by name. A policy or a ceiling that is NULL allows nothing. */
int policy_is_within(const json_t *policy, const json_t *ceiling, const json_t *profiles,
                     char ret_rule[RULE_TEXT_SIZE]);
