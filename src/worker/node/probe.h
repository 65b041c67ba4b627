/* probe.h: chooses the driver, by booting a guest with it. A /dev/kvm that opens proves nothing. */
#pragma once

#include "worker/node/register.h"

/* Checks SPACE_DRIVER, and logs what is wrong with it. */
int probe_check_setting(void);

/* False if the operator insists on Firecracker. */
bool probe_may_emulate(void);

/* Sets the worker's driver, and records it and the node's readiness. The guest that it boots becomes the
 * default base snapshot, so later starts need no boot. */
int probe_choose_driver(Worker *worker, Hardware hardware);
