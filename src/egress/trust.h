/* trust.h: the files that make a guest's programs trust the interception CA, as the agent's "install" call
 * takes them. They hold the node's public roots too, for guests that have none. */
#pragma once

#include "egress/egress.h"

/* Writes TRUST_FILE, unless it was made from the same CA and the same roots. It blocks. */
int trust_prepare(const Egress *egress, Fault *fault);
