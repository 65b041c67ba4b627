/* trust.h: the files that make a guest's programs trust the interception CA, as the agent's "install" call
 * takes them. They hold the node's public roots too, for guests that have none. */
#pragma once

#include "egress/egress.h"

/* Writes TRUST_FILE, unless it is of this CA and these roots. It blocks. */
int trust_prepare(const Egress *egress, Fault *fault);
