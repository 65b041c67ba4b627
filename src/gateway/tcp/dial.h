/* dial.h: connects a flow to its server, if the rules allow that. */
#pragma once

#include "gateway/http/refusal.h"

/* Runs in the flow's task, and logs the decision. With -EACCES it fills in the refusal, whether the rules or
 * the network were in the way. */
int dial(Flow *flow, FlowMode mode, Refusal *refusal, Verdict *ret_verdict);

/* Records a denial of the flow's target. Returns -EACCES. */
int deny(Flow *flow, const char *rule, const char *why, Refusal *refusal);
