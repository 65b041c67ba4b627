/* clock.h: keeps a running guest's clock with the node's. */
#pragma once

#include <stdatomic.h>

#include "worker/vmm/vm.h"

/* Fails with -EOPNOTSUPP for an agent that is too old, and with -EINTR once *interrupt is true. */
int guest_correct_clock(Vm *vm, const Sandbox *sandbox, const atomic_bool *interrupt);
