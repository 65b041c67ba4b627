/* unattended.h: the set-up from a settings file, with nobody at the console. */
#pragma once

#include "lib/node/node.h"

/* Returns when the node is set up, by whatever means, or when there is no file to wait for. A mistake is
 * shown on the consoles and the file is read again, so that it can be corrected on its server. */
int unattended_run(Fault *fault);
