/* dial.h: connects a flow to its server, if the rules allow it. */
#pragma once

#include "gateway/http/refusal.h"

/* From the flow's task. Records the decision. -EACCES comes with a refusal, whether the rules or the network
 * were in the way. */
int dial(Flow *flow, Carriage carriage, Refusal *refusal, Verdict *ret_verdict);

/* Records a denial of the flow's target. Returns -EACCES. */
int deny(Flow *flow, const char *rule, const char *why, Refusal *refusal);
