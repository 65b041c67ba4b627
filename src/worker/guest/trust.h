/* trust.h: makes a guest's programs trust the interception CA. */
#pragma once

#include "worker/vmm/vm.h"

/* For the programs that bring roots of their own. A sandbox's environment overrides these. */
json_t *trust_environment(void);

/* After an activation, whose reply says what the guest has already. A guest that will not take the files runs
 * all the same. */
int trust_install(Vm *vm, const char *token, const json_t *activated, Fault *fault);
