/* reclaim.h: gives the space of a guest's deleted files back to the pool. */
#pragma once

#include "worker/vmm/vm.h"

/* Freezes and syncs the guest, as guest_freeze() does, and then punches holes where its drives have much free
 * space. The VM may be paused afterwards. Only a failure to freeze is reported. */
int freeze_and_reclaim(Vm *vm, const char *token, int64_t disk_mib);
