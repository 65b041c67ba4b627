/* upkeep.h: a rack's background work beside uploads. It fetches the volumes that were moved to this node, and
 * removes what the pool and the object store hold for nobody. parcel.h explains the words. */
#pragma once

#include "worker/worker.h"

int upkeep_start(Worker *worker);
