/* trust.h: makes a guest's programs trust the interception CA. */
#pragma once

#include "worker/vmm/vm.h"

/* The variables that name the CA to programs which bring roots of their own. A sandbox's environment
 * overrides them. */
json_t *trust_environment(void);

/* Takes the reply to an activation, which says what files the guest has already. A guest that will not take
 * new ones runs all the same. */
int trust_install(Vm *vm, const char *token, const json_t *activated, Fault *fault);
