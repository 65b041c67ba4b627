/* apps.h: the programs that a template starts at each boot. */
#pragma once

#include "worker/vmm/vm.h"

/* Starts the manifest's apps in order, and waits until each is ready. */
int apps_start(Vm *vm, const char *token, const json_t *manifest, Fault *fault);
