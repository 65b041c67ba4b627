/* reset.h: the factory reset. It is asked for on the ESP and done by the next boot, when nothing is mounted.
 */
#pragma once

#include "lib/node/node.h"

int reset_request(Fault *fault);
int reset_if_requested(Fault *fault);
