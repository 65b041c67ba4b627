/* log_record.h: one record of the network log, read for a suggestion. The guest chose its names and paths. */
#pragma once

#include "lib/service/network/attempt.h"
#include "lib/service/network/draft.h"

json_t *log_record_to_text(const json_t *record);

/* True if the gateway denied it for a reason of its own, which no allow rule would change. */
bool log_record_is_beyond_rules(const json_t *record);

/* Gives the attempt that the record shows, which borrows from it. Returns NULL, or else why no rule is made
 * for it. The rules must intercept all TLS except what the policy in force exempts. */
const char *log_record_read(const json_t *record, const Rules *rules, Attempt *ret);

/* Adds the rule that would allow the record's attempt, or else gives the reason that there is none. */
int log_record_add_rule(const json_t *record, const Attempt *attempt, Draft *draft,
                        const char **ret_obstacle);
