/* compactor.h: the task that compacts the drives which have changed, those of sleeping sandboxes too, and
 * that removes the replicas. */
#pragma once

#include "hostd/host.h"

int compaction_start(Host *host);
