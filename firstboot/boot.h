/* boot.h: what every boot does before the network and the daemons start. */
#pragma once

#include "lib/node/node.h"

/* Opens the storage if there is one, and writes the settings, or the defaults, where the node's programs
 * look. */
int boot_prepare(Fault *fault);

/* The rest of that, for a node that the TPM left locked. */
int boot_unlock(const char *typed_recovery_key, Fault *fault);

/* Brings a node that has just got its state from the defaults to its settings, and starts its services. */
int boot_activate(Fault *fault);
